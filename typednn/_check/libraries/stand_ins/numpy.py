"""NumPy, whose arrays are in the rules."""

IS_NEVER_THE_PROJECTS = True
