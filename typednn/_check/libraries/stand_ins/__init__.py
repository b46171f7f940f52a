"""Stand-ins for libraries, as plain Python that the interpreter follows. Python itself never imports them.

`registry.py` says how they are found, and `primitives.py` holds what they cannot say in Python.
"""
