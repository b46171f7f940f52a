"""Spells hints as annotations, within one class or function."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Final

from typednn._annotate import hints
from typednn._annotate.equations import Origin, origin_of
from typednn._annotate.hints import Hint, IntHint, ListHint, OptionalHint, RecordHint, TensorHint, TupleHint
from typednn._annotate.names import Names
from typednn._annotate.outline import Outline
from typednn._annotate.planning import Level
from typednn._rules.sizes import ANY_SIZE, Formula, Quotient, Size, Symbol, lone_symbol, symbols_in
from typednn._rules.values import Run

# A formula with more symbols, divisions and terms than this would be harder to read than it is worth.
_LONGEST_FORMULA: Final = 6
# By the rules' name of an element type: its shorthand, and the type itself.
_ELEMENTS: Final = {
    "floating point": ("Float", "Floating"),
    "float16": ("Float", "Floating"),
    "bfloat16": ("Float", "Floating"),
    "float64": ("Double", "F64"),
    "int64": ("Long", "I64"),
    "int32": ("Int", "I32"),
    "uint8": ("Byte", "U8"),
    "bool": ("Bool", "Boolean"),
}


def at_level(hint: Hint, level: Level) -> Hint:
    if level is Level.NOTHING:
        return None

    def weakened(part: Hint) -> Hint:
        if not isinstance(part, TensorHint):
            return part if level is Level.SIZES else None
        if level is Level.RANKS and part.shape and Run not in map(type, part.shape):
            return replace(part, shape=(ANY_SIZE,) * len(part.shape))
        if level is Level.SIZES or (level is Level.RANKS and part.shape == ()):
            return part
        return TensorHint(part.device, None if level is Level.DEVICES else part.dtype, None)

    return hints.mapped(hint, weakened)


def is_spelt_whole(hint: Hint) -> bool:
    """Whether no item of a tuple in it would be spelt `Any`."""
    items = [item for part in hints.parts(hint) if isinstance(part, TupleHint) for item in part.items]
    return not any(item is None or isinstance(item, IntHint | RecordHint) for item in items)


class Speller:
    """`variables` names the sizes in scope, and any other is `Any`. `record` spells a dataclass, or declines."""

    def __init__(
        self,
        outline: Outline,
        names: Names,
        variables: dict[Origin, Callable[[], str]],
        device: Callable[[], str] | None,
        record: Callable[[RecordHint, Speller], str | None],
    ) -> None:
        self.outline, self.names, self.variables, self.device, self.record = outline, names, variables, device, record
        self.has_batch = False

    def any(self) -> str:
        return self.names.of("typing", "Any")

    def annotation(self, hint: Hint, existing: ast.expr | None) -> str | None:
        """None if there is nothing to add. Of an existing one, only a plain tensor, `int` or dataclass is refined."""
        if existing is None:
            return self.new(hint)
        if "#" in "".join(self.outline.source.lines[existing.lineno - 1 : (existing.end_lineno or 0) - 1]):
            return None
        refined = ast.unparse(self._refined(existing, hint))
        return None if refined == ast.unparse(existing) else refined

    def new(self, hint: Hint) -> str | None:
        match hint:
            case TensorHint():
                return self._tensor(hint)
            case IntHint(size) if (item := lone_symbol(size)) and origin_of(item) in self.variables:
                return f"{self.names.of('typednn', 'Dim')}[{self.size(size)}]"
            case OptionalHint(inner) if text := self.new(inner):
                return f'{text[:-1]} | None"' if text.startswith('"') else f"{text} | None"
            case TupleHint(items) if hints.tensors_in(hint):
                texts = ["None" if isinstance(item, hints.NoneHint) else self.new(item) or self.any() for item in items]
                return f"tuple[{', '.join(texts)}]"
            case ListHint(item) if hints.tensors_in(hint) and (text := self.new(item)):
                return f"list[{text}]"
            case RecordHint():
                return self.record(hint, self)
        return None

    def item(self, hint: Hint, level: Level) -> str | None:
        """Of a data set, whose label is often a plain number."""
        if isinstance(hint, TupleHint):
            return f"tuple[{', '.join(self.item(part, level) or self.any() for part in hint.items)}]"
        return "int" if isinstance(hint, IntHint) else self.new(at_level(hint, level))

    def _refined(self, node: ast.expr, hint: Hint) -> ast.expr:
        meaning = self.outline.meaning(node).removeprefix("typing.").lower()
        present = hints.without_none(hint)
        match node, present:
            case ast.BinOp(left, ast.BitOr(), ast.Constant(None) as none), _:
                return ast.BinOp(self._refined(left, present), ast.BitOr(), none)
            case ast.Subscript(head, inner), _ if meaning == "optional":
                return ast.Subscript(head, self._refined(inner, present))
            case ast.Subscript(head, inner), ListHint(item) if meaning == "list":
                return ast.Subscript(head, self._refined(inner, item))
            case ast.Subscript(head, ast.Tuple(parts)), TupleHint(items) if meaning == "tuple":
                if len(parts) == len(items) and not isinstance(parts[-1], ast.Constant):
                    return ast.Subscript(head, ast.Tuple(list(map(self._refined, parts, items))))
            case ast.Name() | ast.Attribute(), TensorHint() if meaning == "torch.tensor":
                return _parsed(self.new(present)) or node
            case ast.Name("int"), IntHint():
                return _parsed(self.new(present)) or node
            case ast.Name(name), RecordHint():
                if (text := self.new(present)) and text.strip('"').startswith(f"{name}["):
                    return _parsed(text.strip('"')) or node
        return node

    def _tensor(self, hint: TensorHint) -> str | None:
        shape = hint.shape
        if shape is not None and Run in map(type, shape) and not self.has_batch:
            shape = None
        shorthand, element = _ELEMENTS.get(hint.dtype.name if hint.dtype else "", (None, None))
        has_device = hint.device == "cpu" or (hint.device == "own" and self.device is not None)
        if not has_device and shape is None:
            return self.names.of("typednn", shorthand) if shorthand else None
        if hint.device == "own" and self.device:
            device = self.device()
        else:
            device = self.names.of("typednn", "Cpu") if has_device else self.any()
        if shape is None:
            parts = [device, *([self.names.of("typednn", element)] if element else [])]
            return f"{self.names.of('typednn', 'Tensor')}[{', '.join(parts)}]"
        sizes = [f"*{self.names.of('typednn.dims', 'Batch')}" if isinstance(x, Run) else self.size(x) for x in shape]
        if shorthand:
            return f"{self.names.of('typednn', shorthand)}[{', '.join([device, *sizes])}]"
        return f"{self.names.of('typednn', 'Tensor')}[{device}, {self.any()}, tuple[{', '.join(sizes) or '()'}]]"

    def size(self, size: Size) -> str:
        if isinstance(size, int):
            return f"{self.names.of('typednn.dims', 'L')}[{size}]" if size >= 0 else self.any()
        if not isinstance(size, Formula) or not all(origin_of(item) in self.variables for item in symbols_in(size)):
            return self.any()
        if len(list(size.factors())) + len(size.terms) > _LONGEST_FORMULA or all(scale < 0 for _, scale in size.terms):
            return self.any()
        (first, scale), *others = sorted(size.terms, key=lambda term: term[1] < 0)
        text = self._product(first, scale)
        for product, scale in others:
            text = self._applied("Sub" if scale < 0 else "Add", text, self._product(product, abs(scale)))
        return text

    def _product(self, factors: tuple[Symbol | Quotient, ...], scale: int) -> str:
        texts = [self.size(scale)] if scale != 1 or not factors else []
        for factor in factors:
            if isinstance(factor, Quotient):
                texts.append(self._applied("Div", self.size(factor.numerator), self.size(factor.denominator)))
            else:
                texts.append(self.variables[origin_of(factor)]())
        return reduce(lambda left, right: self._applied("Mul", left, right), texts)

    def _applied(self, operator: str, left: str, right: str) -> str:
        return f"{self.names.of('typednn', operator)}[{left}, {right}]"


def _parsed(text: str | None) -> ast.expr | None:
    return ast.parse(text, mode="eval").body if text else None
