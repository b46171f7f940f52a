"""Typer, which makes click's commands from signatures."""

from typing import Any

from typednn._check.libraries.primitives import is_known, surely, unknown
from typednn._check.libraries.stand_ins import click
from typednn._check.libraries.stand_ins.click import Context as Context
from typednn._check.libraries.stand_ins.command_lines import converter, parameters


class _Info:
    def __init__(self, cls: Any, given: Any, settings: Any) -> None:
        self.cls, self.given, self.settings = cls, given, settings


def Option(*given: object, **settings: object) -> Any:
    return _Info(click.Option, given, settings)


def Argument(*given: object, **settings: object) -> Any:
    return _Info(click.Argument, given, settings)


def _param(each: Any) -> Any:
    """In `Annotated`, an option is given only its flags. As a default, it is first given its own default."""
    default: Any = each.default if each.has_default else ...
    info: Any = _Info(click.Option if each.has_default else click.Argument, (), {})
    for extra in each.extras:
        info = extra if surely(extra, _Info) else info
    flags = list(info.given)
    if surely(default, _Info):
        info, flags = default, list(default.given[1:])
        default = info.given[0] if info.given else info.settings.get("default", ...)
    default = info.settings.get("default_factory", default)
    settings: Any = {"required": True} if surely(default, type(...)) else {"default": default, "required": False}
    kind, dashed = each.item or each.kind, each.name.lower().replace("_", "-")
    if kind == "none":
        kind = type(default).__name__ if surely(default, (int, float)) else "str"
    if "callback" in info.settings or "parser" in info.settings or each.kind in ("tuple", ""):
        settings.update(type=unknown(), callback=lambda *about: unknown())
    elif kind == "bool":
        settings["is_flag"], flags = True, flags or [f"--{dashed}/--no-{dashed}"]
    else:
        settings["type"] = each.cls or converter(kind)
    if each.kind == "list":
        settings.update({"multiple": True} if info.cls is click.Option else {"nargs": -1}, listed=True)
        if surely(default, None):
            settings["callback"] = lambda context, param, values: values or None
    param = info.cls([each.name, *(flags or [f"--{dashed}"])], count=info.settings.get("count"), **settings)
    param.name = each.name
    return param


def _command(cls: Any, function: Any) -> Any:
    listed = [] if function is None else parameters(function)
    if not is_known(listed):
        return cls(callback=function)
    contexts = [each.name for each in listed if each.cls is Context]
    params = [_param(each) for each in listed if each.name not in contexts and not each.name.startswith("*")]

    def callback(**values: object) -> Any:
        return function(**values, **{name: click.get_current_context() for name in contexts})

    return cls(callback=None if function is None else callback, params=params)


class Typer:
    def __init__(self, name: Any = None, callback: Any = None, **settings: object) -> None:
        self._name, self._callback = name, callback
        self._functions: dict[str, Any] = {}
        self._groups: dict[str, Any] = {}

    def command(self, name: Any = None, **settings: object) -> Any:
        def decorator(function: Any) -> Any:
            self._functions[name or function.__name__.lower().replace("_", "-")] = function
            return function

        return decorator

    def callback(self, **settings: object) -> Any:
        def decorator(function: Any) -> Any:
            self._callback = function
            return function

        return decorator

    def add_typer(self, typer_instance: Any, name: Any = None, **settings: object) -> None:
        if name or typer_instance._name:
            self._groups[name or typer_instance._name] = typer_instance
        else:
            self._functions.update(typer_instance._functions)

    def _group(self) -> Any:
        group = _command(click.Group, self._callback)
        group.commands = {name: _Later(function) for name, function in self._functions.items()} | self._groups
        return group

    def _run(self, words: Any, context: Any) -> Any:
        return self._group()._run(words, context)

    def __call__(self, *arguments: object, **settings: object) -> Any:
        if len(self._functions) == 1 and self._callback is None and not self._groups:
            return _command(click.Command, next(iter(self._functions.values())))(*arguments, **settings)
        return self._group()(*arguments, **settings)


class _Later:
    """Only the signature of the command that is chosen needs to be read."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def _run(self, words: Any, context: Any) -> Any:
        return _command(click.Command, self._function)._run(words, context)


def run(function: Any) -> None:
    _command(click.Command, function)()
