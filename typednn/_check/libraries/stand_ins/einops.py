"""einops, whose functions and layers are in the rules."""

IS_NEVER_THE_PROJECTS = True
