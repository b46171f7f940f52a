"""How far the interpreter goes. A step is a statement, a call or a round of a loop."""

from typing import Final, NamedTuple

# On one path; past these the report says so.
MAX_STEPS: Final = 300_000
MAX_CALL_DEPTH: Final = 64
MAX_RECURSION: Final = 12
# The characters of all the modules that one task imports. Their syntax trees take 50 to 90 times as many bytes.
MAX_IMPORTED: Final = 7_000_000

# Other paths of an entry point are followed until it has taken this many, or spent its budget.
MAX_PATHS: Final = 24
# A library is tried with other sizes only where a path takes fewer steps than this.
CHEAP_PATH: Final = 300
# Once the trials of a file have taken so many steps, the others go only where there is unchecked code.
SPARE_STEPS: Final = 1_000
# The steps for each loop of those, but in a module's first trial.
BRIEF_LOOP: Final = 100
# The first path starts again at most so often to get past a failure.
MAX_RESTARTS: Final = 12
# A mismatch that rests on guesses is judged with at most so many sets of them.
MAX_JUDGED: Final = 3

# A detour that reaches no new code is taken only if it is this cheap, and so often for one site on one path.
CHEAP_DETOUR: Final = 200
MAX_MERGES: Final = 3
# A statement is not run again for each of more open guesses than this.
MAX_GUESSES_AT_ONCE: Final = 8

MAX_OPTIONS_TRIED: Final = 8
# Of the documented commands for one script, so many may be refused before one is followed.
MAX_COMMANDS_TRIED: Final = 3

# A library's other trials leave out a part that takes more steps than this to build.
DEAR_PART: Final = 120
# A chore is left out once its calls have taken so many steps. One that changes anything must take these on average.
CHORE_STEPS: Final = 80
DEAR_CHORE: Final = 150
# A constructor or a call is remembered if it takes more steps than this. To find whether it still holds, so many writes
# or objects are looked at for each of its steps.
DEAR_CALL: Final = 16
LOOKS_PER_STEP: Final = 20

# A loop is followed round by round up to these or its budget, and its other rounds are then taken as one.
MAX_ROUNDS: Final = 128
COUNTING_LOOP_STEPS: Final = 400
DEAR_ROUND: Final = 600
# A loop over numbers that touches no tensor is given up early if it would take more.
PLAIN_LOOP: Final = 3_000
# The steps of a loop at the top of a module that a library imports. Longer ones fill tables that no trial reads.
# They get a tenth once the module has taken ten times as many.
LIBRARY_IMPORT_LOOP: Final = 500


class Budget(NamedTuple):
    """The steps of an entry point: for detours, for its other paths, for the replays of one suspect, and per loop."""

    detours: int
    paths: int
    confirming: int
    loop: int
    # For a script, the steps for its options away from their defaults.
    options: int = 0
    # How many paths in a row may reach no new operation.
    patience: int = 2
    # The steps of one path. Below the most, it ends in silence, and what it leaves out shows in the coverage.
    steps: int = MAX_STEPS
    # A type must hold on every path, also on one that could show no new mismatch.
    is_thorough: bool = False


SCRIPT: Final = Budget(detours=100_000, paths=30_000, confirming=100_000, loop=20_000, options=40_000)
# For a script that has been followed with its defaults, and is started again as a document says.
DOCUMENTED: Final = SCRIPT._replace(detours=25_000, paths=-1)
LIBRARY: Final = Budget(detours=3_000, paths=1_500, confirming=30_000, loop=500)
# For a function or method that shows no sign of being meant for a GPU.
GLANCE: Final = Budget(detours=600, paths=-1, confirming=15_000, loop=500, steps=4_000)
# For one that builds a whole model before it comes to the work, as `fit` does.
WHOLE_JOB: Final = GLANCE._replace(steps=4 * GLANCE.steps)

# Larger values are unknown.
MAX_ITEMS: Final = 2_048
MAX_TEXT: Final = 2_000
MAX_INTEGER_BITS: Final = 256
MAX_NESTING: Final = 6

# A decorator that takes longer than this is followed only once. In the import of a library, so is a dear one that
# gives its function back, and the calls of a cheap one count together. A single call is given up after twice as many.
DECORATOR_STEPS: Final = 300
