"""The rules. Each is a module whose docstring explains it to the user.

Nothing is imported here, so that the rule on notebook magics can run without loading libcst.
"""
