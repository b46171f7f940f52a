"""The names that one file's new annotations use, and the imports and type variables that they need."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Final

from typednn._annotate.outline import Outline

# Without those that read as digits, or commonly mean something else.
_SPARE_LETTERS: Final = "NMKSPQRUVXYZAGJ"


class Names:
    """`sharing` are the files that an `import *` may hand this one's names to. None of theirs may be replaced."""

    def __init__(self, outline: Outline, sharing: Sequence[Outline] = ()) -> None:
        self._outline, self._sharing = outline, sharing
        self._from: defaultdict[str, set[str]] = defaultdict(set)
        self._modules: set[str] = set()
        self._variables: dict[str, None] = {}

    def of(self, module: str, name: str) -> str:
        if self._outline.imported.get(name) == f"{module}.{name}":
            return name
        if alias := next(
            (alias for alias, meant in self._outline.imported.items() if meant == module == "numpy"), None
        ):
            return f"{alias}.{name}"
        if self._can_import(module, name):
            self._from[module].add(name)
            return name
        self._modules.add(module)
        return f"{module}.{name}"

    def letter(self, wanted: str, used: Collection[str]) -> str:
        """A variable of `typednn.dims`, for an axis."""
        for letter in (wanted, *_SPARE_LETTERS):
            is_ours = self._outline.imported.get(letter) == f"typednn.dims.{letter}"
            if letter not in "DL" and (is_ours or self._can_import("typednn.dims", letter)):
                if not any(name.rpartition(".")[2] == letter for name in used):
                    return self.of("typednn.dims", letter)
        return self.variable("axis", used)

    def variable(self, source: str, used: Collection[str]) -> str:
        """A new type variable, named after the parameter or field that gives the size."""
        stem = "".join(word[:1].upper() + word[1:] for word in source.split("_"))
        if len(stem) < 3 or not self._is_free(stem) or stem in _OUR_NAMES:
            stem += "Size"
        if self._sharing or not stem.isidentifier():
            stem = f"_{stem}"
        numbered = (f"{stem}{number}" for number in itertools.count(2))
        name = next(name for name in itertools.chain([stem], numbered) if self._is_free(name) and name not in used)
        self._variables[name] = None
        return name

    def imports_and_variables(self) -> tuple[list[str], list[str]]:
        make = self.of("typing", "TypeVar") if self._variables else ""
        imports = [f"import {module}" for module in self._modules if self._outline.imported.get(module) != module]
        imports += [
            f"from {module} import {', '.join(sorted(names, key=_as_isort))}" for module, names in self._from.items()
        ]
        imports.sort(key=lambda line: ("typednn" in line, line.startswith("from"), line))
        return imports, [f'{name} = {make}("{name}")' for name in self._variables]

    def _can_import(self, module: str, name: str) -> bool:
        meanings = {each.imported.get(name) for each in self._sharing if name in each.taken}
        return self._is_free(name) and meanings <= {f"{module}.{name}"}

    def _is_free(self, name: str) -> bool:
        return name not in self._outline.taken


def _as_isort(name: str) -> tuple[bool, str]:
    return not (name.isupper() and len(name) > 1), name


_OUR_NAMES: Final = frozenset(
    {"Add", "Any", "Batch", "Bool", "Byte", "Cpu", "Dim", "Div", "Float", "Generic", "Int", "Long", "Module", "Mul"}
    | {"Sub", "Tensor", "TypeVar", "None", "True", "False"}
)
