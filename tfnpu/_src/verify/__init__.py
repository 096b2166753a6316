"""`tfnpu verify`: run a script, and compare each of its loops with the unrolled form.

`command` starts the script in a process of its own. There `hook` hands each call to `watcher`,
which has `copies` compute it twice more inside a `sandbox`: as a loop, and by `reference`. What
`differences` and `python_state` find travels back as `findings`, which `report` prints.
"""
