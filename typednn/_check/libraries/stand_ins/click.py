"""click."""

from typing import Any

from typednn._check.libraries.primitives import is_known, is_users, really, surely, unknown
from typednn._check.libraries.stand_ins import functools
from typednn._check.libraries.stand_ins.command_lines import Options, not_modelled, truth, words_of
from typednn._check.libraries.stand_ins.command_lines import command as pick

MODULES = ("click", "click.core", "click.types", "click.decorators", "rich_click")

INT, FLOAT, STRING, BOOL = int, float, str, bool
_contexts: list[Any] = []


def IntRange(*bounds: object, clamp: bool = False, **settings: object) -> Any:
    return not_modelled if clamp else int


def FloatRange(*bounds: object, clamp: bool = False, **settings: object) -> Any:
    return not_modelled if clamp else float


def Path(*about: object, path_type: Any = None, **settings: object) -> Any:
    return str if path_type is None else path_type


class Choice:
    def __init__(self, choices: Any, case_sensitive: bool = True) -> None:
        self.choices = list(choices)


class Context:
    def __init__(self, *, parent: Any = None, obj: object = None) -> None:
        self.parent, self.obj = parent, obj if parent is None else parent.obj
        self.params: dict[str, object] = {}
        self.default_map = self.invoked_subcommand = None

    def ensure_object(self, cls: Any) -> Any:
        if self.obj is None:
            self.obj = cls()
        return self.obj

    def invoke(self, callback: Any, /, *arguments: object, **keywords: object) -> Any:
        if surely(callback, Command):
            return callback.callback(*arguments, **{**callback._values([], Context(parent=self))[0], **keywords})
        return callback(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        return unknown()


@really
def _declared(declarations: list[str]) -> object:
    """An option's name, its flags, and those that turn it off."""
    names = [each for each in declarations if each.isidentifier()]
    pairs = [[part.strip() for part in each.split("/")] for each in declarations if each not in names]
    flags = [pair[0] for pair in pairs if pair[0].startswith("-")]
    longest = max(flags, key=lambda flag: flag.startswith("--"), default=declarations[0])
    name = names[0] if names else longest.lstrip("-").replace("-", "_").lower()
    return name, flags, [pair[1] for pair in pairs if pair[1:] and pair[1].startswith("-")]


class Option:
    def __init__(self, param_decls: Any, **settings: Any) -> None:
        self.name, self.opts, self.secondary_opts = _declared(list(param_decls))
        self._settings: Any = settings

    def _add_to(self, options: Options) -> None:
        get, name = self._settings.get, self.name
        default = get("default")
        default = default() if is_known(default) and callable(default) else default
        if "cls" in self._settings:
            options.value(name, self.opts, not_modelled, unknown(), False)
        elif get("flag_value") is not None:
            default = get("flag_value") if default is True else default
            options.switch(name, self.opts, default, "store_const", const=get("flag_value"))
        elif get("is_flag") or self.secondary_opts:
            default = get("default", False)
            options.switch(
                name, self.opts, default, "store_false" if default and not self.secondary_opts else "store_true"
            )
            options.switch(name, self.secondary_opts, default, "store_false")
        elif get("count"):
            options.switch(name, self.opts, default or 0, "count")
        else:
            self._add_value(options, default)

    def _add_value(self, options: Options, default: Any) -> None:
        get = self._settings.get
        settings: dict[str, Any] = {}
        convert, sample = get("type"), default[0] if surely(default, (list, tuple)) and default else default
        if surely(convert, Choice):
            settings["choices"], convert = convert.choices, str
        elif surely(convert, None):
            convert = type(sample) if surely(sample, (int, float)) else str if is_known(sample) else not_modelled
        convert = truth if convert is bool else convert if _is_function(convert) else not_modelled
        is_required = surely(default, None) and (get("required", not self.opts and get("nargs") != -1) or get("prompt"))
        if get("multiple"):
            settings["action"], default = "append", None
        elif not surely(default, None):
            default = tuple(map(convert, default)) if surely(default, (list, tuple)) else _converted(convert, default)
        if get("nargs", 1) != 1:
            settings["nargs"] = "*" if get("nargs") == -1 else get("nargs")
        self._convert = convert
        options.value(self.name, self.opts, convert, default, bool(is_required), **settings)

    def _finished(self, value: Any, context: Context) -> Any:
        get = self._settings.get
        if get("multiple") and surely(value, None):
            value = [_converted(self._convert, each) for each in get("default") or ()]
        if surely(value, list) and "listed" not in self._settings:
            value = tuple(value)
        return value if get("callback") is None else get("callback")(context, self, value)


class Argument(Option):
    def __init__(self, param_decls: Any, **settings: Any) -> None:
        self.name, self.opts, self.secondary_opts = param_decls[0].replace("-", "_").lower(), [], []
        self._settings = settings


def _is_function(convert: Any) -> Any:
    is_own = convert is int or convert is float or convert is str or convert is not_modelled
    return is_own or surely(convert, type) or (is_users(convert) and callable(convert))


def _converted(convert: Any, default: Any) -> Any:
    return default if convert is truth and not surely(default, str) else convert(default)


class Command:
    def __init__(self, name: Any = None, *, callback: Any = None, params: Any = None, **settings: Any) -> None:
        self.name, self.callback, self.params, self._settings = name, callback, list(params or ()), settings

    def _values(self, words: Any, context: Context) -> Any:
        options = Options()
        for param in self.params:
            param._add_to(options)
        if surely(self, Group):
            options.value("<command>", [], str, None, False, nargs="...")
        values, _ = options.read(words)
        rest = values.pop("<command>", [])
        for param in self.params:
            values[param.name] = param._finished(values[param.name], context)
        if context.default_map is not None or "default_map" in (self._settings.get("context_settings") or ()):
            values = {name: unknown() for name in values}
        for param in self.params:
            if not param._settings.get("expose_value", True):
                values.pop(param.name, None)
        return values, rest

    def _run(self, words: Any, context: Context) -> Any:
        context.params, _ = self._values(words, context)
        return self._invoked(context)

    def _invoked(self, context: Context) -> Any:
        _contexts.append(context)
        result = None if self.callback is None else self.callback(**context.params)
        _contexts.pop()
        return result

    def main(self, args: Any = None, *others: object, obj: object = None, **settings: object) -> Any:
        return self._run(unknown() if "default_map" in settings else words_of(args), Context(obj=obj))

    __call__ = main


class Group(Command):
    def __init__(self, name: Any = None, commands: Any = None, **settings: Any) -> None:
        super().__init__(name, **settings)
        self.commands = dict(commands or ())

    def add_command(self, cmd: Any, name: Any = None) -> None:
        self.commands[cmd.name if name is None else name] = cmd

    def command(self, name: Any = None, cls: Any = None, **settings: Any) -> Any:
        return _maker(Command, name, settings, self)

    def group(self, name: Any = None, cls: Any = None, **settings: Any) -> Any:
        return _maker(Group, name, settings, self)

    def _run(self, words: Any, context: Context) -> Any:
        context.params, rest = self._values(words, context)
        if not self.commands:
            return self._invoked(context)
        context.invoked_subcommand, rest = pick(self.commands, rest)
        self._invoked(context)
        return self.commands[context.invoked_subcommand]._run(rest, Context(parent=context))


def _params_of(function: Any) -> Any:
    """`functools.wraps` hands them on."""
    for _ in range(8):
        if not is_known(function):
            break
        if surely(params := getattr(function, "__click_params__", None), list):
            return params
        function = getattr(function, "__wrapped__", unknown())
    return []


def _maker(cls: Any, name: Any, settings: Any, group: Any = None) -> Any:
    def decorator(function: Any) -> Any:
        title = name if surely(name, str) else function.__name__.lower().replace("_", "-")
        made = cls(title, callback=function, params=_params_of(function), **settings)
        if group is not None:
            group.add_command(made)
        return made

    return decorator(name) if is_known(name) and callable(name) else decorator


def command(name: Any = None, cls: Any = None, **settings: Any) -> Any:
    return _maker(Command, name, settings)


def group(name: Any = None, cls: Any = None, **settings: Any) -> Any:
    return _maker(Group, name, settings)


def _adder(param: Option) -> Any:
    def decorator(function: Any) -> Any:
        if surely(function, Command):
            function.params.append(param)
        else:
            function.__click_params__ = [param, *_params_of(function)]
        return function

    return decorator


def option(*param_decls: str, **settings: Any) -> Any:
    return _adder(Option(param_decls, **settings))


def argument(*param_decls: str, **settings: Any) -> Any:
    return _adder(Argument(param_decls, **settings))


def get_current_context(silent: bool = False) -> Any:
    return _contexts[-1] if _contexts else unknown()


def pass_context(f: Any) -> Any:
    return functools.update_wrapper(lambda *others, **named: f(get_current_context(), *others, **named), f)


def pass_obj(f: Any) -> Any:
    return functools.update_wrapper(lambda *others, **named: f(get_current_context().obj, *others, **named), f)
