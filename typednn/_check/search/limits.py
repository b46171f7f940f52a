"""How far the interpreter goes. A step is a statement, a call or a round of a loop."""

from typing import Final, NamedTuple

# On one path; past these the report says so.
MAX_STEPS: Final = 300_000
MAX_CALL_DEPTH: Final = 64
MAX_RECURSION: Final = 12

# Other paths of an entry point are followed until it has taken this many, or spent its budget.
MAX_PATHS: Final = 24

# A loop is followed round by round up to these or its budget, and its other rounds are then taken as one.
MAX_ROUNDS: Final = 128
COUNTING_LOOP_STEPS: Final = 400


class Budget(NamedTuple):
    """The steps of an entry point: for its other paths, for testing whether a finding rests on guesses, per loop."""

    paths: int
    confirming: int
    loop: int


SCRIPT: Final = Budget(paths=30_000, confirming=600_000, loop=20_000)
LIBRARY: Final = Budget(paths=6_000, confirming=100_000, loop=6_000)

# Larger values are unknown.
MAX_ITEMS: Final = 2_048
MAX_TEXT: Final = 2_000
MAX_INTEGER_BITS: Final = 256
MAX_NESTING: Final = 6

# A decorator that takes longer than this is followed only once.
DECORATOR_STEPS: Final = 300
