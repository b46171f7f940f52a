"""The rules that plant one mistake in a program. Each applies at every place that it matches."""

import ast
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Final

# A node, and the text to put in its place.
Edit = tuple[ast.expr, str]
# The parameters of each class and function that the program itself defines.
Defined = Mapping[str, list[ast.arg]]
Rule = Callable[[ast.AST, Defined], Iterator[Edit]]

# Every positional argument of these calls is a size.
TAKE_SIZES: Final = {
    *("Linear", "Embedding", "Conv2D", "ConvTranspose2D", "BatchNorm2D", "LayerNorm", "LSTM", "Transformer"),
    *("view", "reshape", "expand", "split", "zeros", "ones", "randn", "arange"),
}
# These take their sizes in a tuple.
TAKE_SHAPE: Final = {"full", "randint"}
# Every positional integer literal of these calls is an axis.
TAKE_AXES: Final = {"transpose", "permute", "flatten", "unsqueeze", "squeeze", "unbind", "size"}
# These list one argument for each axis.
ORDER_AXES: Final = {"view", "reshape", "expand", "permute", "zeros", "ones", "randn"}


@dataclass(frozen=True)
class Mutant:
    model: str
    kind: str
    line: int
    change: str
    source: str


def _name(call: ast.Call) -> str:
    return ast.unparse(call.func).rpartition(".")[2]


def _integer(node: ast.expr) -> int | None:
    text = ast.unparse(node)
    return int(text) if text.removeprefix("-").isdigit() else None


def _without_method(node: ast.AST, methods: set[str]) -> Iterator[Edit]:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in methods:
        yield node, f"({ast.unparse(node.func.value)})"


def drop_device(node: ast.AST, defined: Defined) -> Iterator[Edit]:
    # Where the argument is required, as by the program's own classes, any checker would see it go.
    if isinstance(node, ast.Call) and _name(node) not in defined:
        kept = [keyword for keyword in node.keywords if keyword.arg != "device"]
        if kept != node.keywords:
            yield node, ast.unparse(ast.Call(node.func, node.args, kept))


def drop_move(node: ast.AST, defined: Defined) -> Iterator[Edit]:
    return _without_method(node, {"to", "cpu"})


def drop_transpose(node: ast.AST, defined: Defined) -> Iterator[Edit]:
    return _without_method(node, {"transpose", "permute", "t"})


def change_size(node: ast.AST, defined: Defined) -> Iterator[Edit]:
    """Adds one to a size, or to any integer argument that is not an axis."""
    if not isinstance(node, ast.Call) or _name(node) in TAKE_AXES:
        return
    sizes = [keyword.value for keyword in node.keywords if keyword.arg != "dim" and _integer(keyword.value) is not None]
    parameters = defined.get(_name(node), [])
    dims = [at for at, p in enumerate(parameters) if p.annotation and ast.unparse(p.annotation).startswith("Dim[")]
    for at, argument in enumerate(node.args):
        if isinstance(argument, ast.Tuple):
            sizes += [item for item in argument.elts if _integer(item) is not None or _name(node) in TAKE_SHAPE]
        elif _integer(argument) is not None or _name(node) in TAKE_SIZES or at in dims:
            sizes.append(argument)
    for size in sizes:
        value = _integer(size)
        yield size, f"{ast.unparse(size)} + 1" if value is None else str(value + 1)


def swap_axis(node: ast.AST, defined: Defined) -> Iterator[Edit]:
    """Names the next axis along, or exchanges two neighbours in a list of axes."""
    axes: list[ast.expr] = []
    listed: list[ast.expr] = []
    if isinstance(node, ast.Call):
        axes = [keyword.value for keyword in node.keywords if keyword.arg == "dim"]
        if _name(node) in ORDER_AXES:
            listed = node.args
        elif _name(node) in TAKE_AXES:
            axes += node.args
    elif isinstance(node, ast.Subscript) and ast.unparse(node.value).endswith(".shape"):
        axes = [node.slice]
    elif isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Tuple):
        if any(isinstance(item, ast.Slice) for item in node.slice.elts):
            yield node, f"{ast.unparse(node.value)}[{', '.join(map(ast.unparse, reversed(node.slice.elts)))}]"
    elif isinstance(node, ast.Assign) and ast.unparse(node.value).endswith(".shape"):
        listed = node.targets[0].elts if isinstance(node.targets[0], ast.Tuple) else []
    for axis in axes:
        if (value := _integer(axis)) is not None:
            yield axis, str(value - 1 if value else 1)
    for first, second in pairwise(listed):
        both = ast.copy_location(ast.Tuple([first, second], ast.Load()), first)
        both.end_lineno, both.end_col_offset = second.end_lineno, second.end_col_offset
        yield both, f"{ast.unparse(second)}, {ast.unparse(first)}"


RULES: Final[dict[str, Rule]] = {
    "drop device=": drop_device,
    "drop a move": drop_move,
    "change a size": change_size,
    "swap an axis": swap_axis,
    "drop a transpose": drop_transpose,
}


def _defined(tree: ast.Module) -> Defined:
    found = {}
    for node in tree.body:
        if isinstance(node, ast.FunctionDef):
            found[node.name] = node.args.args
        elif isinstance(node, ast.ClassDef):
            inits = [item for item in node.body if isinstance(item, ast.FunctionDef) and item.name == "__init__"]
            found[node.name] = inits[0].args.args[1:] if inits else []
    return found


def mutate(model: str, source: str, rules: Mapping[str, Rule] = RULES) -> list[Mutant]:
    """Every distinct program that one edit makes of this one."""
    lines = source.encode().splitlines(keepends=True)
    tree = ast.parse(source)
    defined, mutants = _defined(tree), {}
    for node in ast.walk(tree):
        for kind, rule in rules.items():
            for place, text in rule(node, defined):
                last = place.end_lineno or place.lineno
                line = lines[place.lineno - 1][: place.col_offset] + text.encode()
                line += lines[last - 1][place.end_col_offset :]
                edited = b"".join([*lines[: place.lineno - 1], line, *lines[last:]]).decode()
                mutants[edited] = Mutant(model, kind, place.lineno, line.decode().strip(), edited)
    mutants.pop(source, None)
    return sorted(mutants.values(), key=lambda mutant: mutant.line)
