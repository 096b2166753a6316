"""`npu_dynamic_rnn`: checks a call's arguments, and hands each direction to an engine."""
