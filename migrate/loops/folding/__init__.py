"""Folding: removes the code that converts between tensors and a call's lists of steps.

An unrolled call takes and returns lists, and a loop takes and returns tensors. Calling
`stack_steps` on the inputs and `unstack_steps` on the outputs is always correct. A fold instead
removes the user's own `tf.unstack` or `tf.stack`. That is safe only if every use of the list is
understood, because many list operations mean something else on a tensor: `[first] + outputs`
becomes a sum.

The fixes of two calls never overlap. A folded statement has only one reader, and a transpose
between one call's stack and the next call's unstack is folded by the first call.
"""
