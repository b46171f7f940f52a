"""Whether the branches that lead to a value can all be taken on the way to a line that uses it.

Tests are not evaluated. Two that read the same symbol are taken to be linked, and then nothing is certain.
"""

from collections.abc import Collection, Iterable
from itertools import permutations

from mypy import nodes
from mypy.nodes import Context, Expression, MemberExpr

from typednn.mypy._flow.guards import ASKING_FOR_GPUS, FACTS, tests_before, with_flags
from typednn.mypy._flow.index import Index
from typednn.mypy._flow.origins import Choice
from typednn.mypy._flow.syntax import Loop, Reference, chain, is_probe, names_device


def _tests(choice: Choice) -> list[Expression]:
    if isinstance(choice, nodes.IfStmt):
        return [link.expr[0] for link in chain(choice)]
    if isinstance(choice, nodes.ConditionalExpr):
        return [choice.cond]
    return [choice.expr] if isinstance(choice, nodes.WhileStmt) else []


class Path:
    """The choices that lead to a value, and the tests that guard its use."""

    def __init__(self, index: Index, node: Context, choices: Collection[Choice]) -> None:
        self.index, self.node, self.choices = index, node, choices
        behind = [choice for choice in choices if isinstance(choice, Loop) or not index.contains(choice, node)]
        own = {part for choice in behind for test in _tests(choice) for part in index.inside(test)}
        self.guards = [test.expr for test in tests_before(index, node) if test.expr not in own]
        # Another operand may be chosen by the same test.
        others = (part for part in index.inside(node) if part not in choices or not is_probe(node))
        self.guards += [part.cond for part in others if isinstance(part, nodes.ConditionalExpr)]
        self.tests = [test for choice in choices for test in _tests(choice)]

    def _reads(self, tests: Iterable[Expression]) -> list[Reference]:
        return [part for test in tests for part in with_flags(self.index, test) if isinstance(part, Reference)]

    def _subjects(self, tests: Iterable[Expression]) -> set[Reference]:
        """Each use of what the tests are about: `flag` for `args.flag`, and not `args`, `None` or `isinstance`."""
        index, found = self.index, set[Reference]()
        for read in self._reads(tests):
            is_owner = isinstance(index.parent[read], MemberExpr) and not index.method_call(read)
            if not is_owner and not read.fullname.startswith("builtins."):
                found.update(index.symbol(read).references)
        return found

    def is_certain(self) -> bool:
        if any(self._depends_on(choice, self.guards) for choice in self.choices):
            return False
        pairs = (pair for pair in permutations(self.choices, 2) if not all(isinstance(c, Loop) for c in pair))
        return not any(self._depends_on(first, _tests(second)) for first, second in pairs)

    def _depends_on(self, choice: Choice, tests: list[Expression]) -> bool:
        """Whether the tests may tell how the choice went."""
        index = self.index
        if isinstance(choice, nodes.ForStmt) and not index.contains(choice, self.node):
            # A test of nothing but what the loop goes over may ask if that had any items.
            over = self._subjects([choice.expr])
            if any(asked and asked <= over for asked in (self._subjects([test]) for test in tests)):
                return True
        if isinstance(choice, Loop | nodes.Argument):
            bindings = (binding for read in self._reads(tests) for binding in index.symbol(read).bindings)
            if any(index.contains(choice, binding.target) for binding in bindings):
                return True
        return bool(self._subjects(tests) & self._subjects(_tests(choice)))

    def has_tested(self, part: str) -> bool:
        """Whether the code has looked at a device, element type or shape on the way."""
        return any(read.name in FACTS[part] for read in self._reads(self.tests + self.guards))

    def picks_device(self) -> bool:
        """Whether it turns on the test that picks the program's device, such as `torch.cuda.is_available()`."""
        picking = [choice.cond for choice in self.index.of_kind(nodes.ConditionalExpr) if names_device(choice)]
        subjects = self._subjects(self.tests)
        return any(use.name in ASKING_FOR_GPUS for use in subjects) or bool(subjects & self._subjects(picking))
