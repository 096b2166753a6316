"""How a call's lists of steps become the tensors of a loop.

`stack_steps` on the way in and `unstack_steps` on the way out are always right. The code that
made or consumed a list is folded away only where every use of the list is accounted for, since
many list operations accept a tensor with another meaning: `[first] + outputs` becomes a sum.

No two calls' fixes overlap, because each statement that is folded has one reader, and a
transpose between a stack and an unstack belongs to the stack.
"""
