"""`tfnpu verify --against`: run a script and its original, and compare what they compute.

1. `runs` runs the original and then the script, each in a scratch copy of the project from
   `workspace`. `journal` undoes what a run wrote elsewhere.
2. In each process, the recorder in `inside` makes the variables and random numbers the same, and
   writes a `trace`.
3. `comparison` turns the traces into checks. If numbers differ, the original runs once more, to
   show whether it repeats its own.
"""
