- id: tfnpu-migrate
  name: tfnpu-migrate
  description: Rewrite TensorFlow's static_rnn and cuDNN GRU code for npu_rnn.
  entry: tfnpu-migrate
  language: python
  types_or: [python, jupyter]
  require_serial: true  # It starts its own workers.
  # pre-commit hands these to `pip install .`, and --no-deps keeps TensorFlow out.
  additional_dependencies: [--no-deps, "libcst>=1.8,<1.11", pathspec>=0.12, tqdm]
