"""NumPy, whose arrays are in the rules."""

from typednn._check.libraries.primitives import host_call

IS_NEVER_THE_PROJECTS = True

call_other = host_call
