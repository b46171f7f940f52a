"""Command-line options. To mypy each is `Any`, but the line that declares one says when it is a whole number."""

from __future__ import annotations

from mypy.nodes import CallExpr, IntExpr, NameExpr, StrExpr

from typednn.mypy._flow.source import Source, called_name


def whole_numbers(source: Source) -> set[str]:
    """The options that the file declares with `type=int`, and never assigns."""
    declared = [call for call in source.calls if called_name(call) == "add_argument"]
    others = {_destination(call) for call in declared if not _is_whole_number(call)}
    return set(map(_destination, declared)) - others - source.set_from_outside - source.accumulated_attributes


def _destination(call: CallExpr) -> str:
    given = [(name, arg.value) for name, arg in zip(call.arg_names, call.args, strict=True) if type(arg) is StrExpr]
    flags = sorted((text for name, text in given if name is None), key=lambda flag: not flag.startswith("--"))
    return dict(given).get("dest") or "".join(flags[:1]).lstrip("-").replace("-", "_")


def _is_whole_number(call: CallExpr) -> bool:
    keywords = dict(zip(call.arg_names, call.args, strict=True))
    kind, default = keywords.get("type"), keywords.get("default")
    is_int = isinstance(kind, NameExpr) and kind.fullname == "builtins.int"
    is_never_none = isinstance(default, IntExpr) or getattr(keywords.get("required"), "name", "") == "True"
    return is_int and is_never_none and not keywords.keys() & {"nargs", "action"}
