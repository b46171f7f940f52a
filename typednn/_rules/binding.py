"""Which argument of a call goes to which parameter, for the rules and for the interpreter."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class Signature(NamedTuple):
    # All the parameters without a star. So many of the first may be given by position, and so many only so.
    names: tuple[str, ...]
    positional: int
    positional_only: int
    # The names of `*rest` and of `**others`.
    rest: str | None
    others: str | None
    defaults: Mapping[str, object]

    @classmethod
    def of(cls, spec: ast.arguments, defaults: Mapping[str, object]) -> Signature:
        positional = spec.posonlyargs + spec.args
        names = tuple(parameter.arg for parameter in positional + spec.kwonlyargs)
        rest, others = (star.arg if star else None for star in (spec.vararg, spec.kwarg))
        return cls(names, len(positional), len(spec.posonlyargs), rest, others, defaults)

    def bind(
        self, bound: dict[Any, object], arguments: Sequence[object], keywords: Mapping[str, object], starred: type
    ) -> tuple[list[str], Sequence[object], dict[str, object]]:
        """Puts each parameter in `bound`, in order, with None for those that are given nothing.

        Gives the names of those, and the arguments and keywords that are left over. An argument of the class `starred`
        stands for any number of them, so it is left over with all that follow it.
        """
        names, count = self.names, min(len(arguments), self.positional)
        for at in range(count):
            if type(argument := arguments[at]) is starred:
                count = at
                break
            bound[names[at]] = argument
        missing, left = [], {**keywords}
        for name in names[count:]:
            if name in left and name not in names[: self.positional_only]:
                bound[name] = left.pop(name)
            else:
                bound[name] = None
                missing.append(name)
        return missing, arguments[count:], left

    def is_positional(self, name: str) -> bool:
        return name in self.names[: self.positional]


def written_defaults(spec: ast.arguments) -> list[tuple[str, ast.expr]]:
    positional = spec.posonlyargs + spec.args
    parameters = positional[len(positional) - len(spec.defaults) :] + spec.kwonlyargs
    pairs = zip(parameters, [*spec.defaults, *spec.kw_defaults], strict=True)
    return [(parameter.arg, default) for parameter, default in pairs if default]
