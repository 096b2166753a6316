"""Stand-ins for what TensorFlow 2 lost, with the arguments, variables and numbers of each."""
