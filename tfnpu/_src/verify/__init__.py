"""`tfnpu verify`: run a script, and compare each of its loops with the unrolled form.

1. `launch` starts the `target` in a process of its own, where `runner` runs it.
2. When the script imports tfnpu, `startup` installs a `watcher`, which intercepts each loop's call.
3. `copies` computes the call twice more, inside a `sandbox` that undoes the cell's side effects:
   once as a loop, and once unrolled by `reference`.
4. `checks` compares the two each time that the call runs, and a `Snapshot` shows what the cell's
   Python changed.
5. The `findings` go through a log file back to the first process, where `report` prints them.

`against` is the other mode, which compares the whole script with its original. It shares `target`,
`launch`, `runner`, `stopping`, `differences` and `verdicts`.
"""
