"""`argparse`: a script gets its defaults, and whatever follows `--` on the command line."""

from __future__ import annotations

from typing import Any

from typednn._check.libraries.stand_ins._interpreter import given, is_known, many, native, script_arguments, unknown
from typednn._check.libraries.stand_ins.namespaces import SimpleNamespace as Namespace

SUPPRESS, OPTIONAL, ZERO_OR_MORE, ONE_OR_MORE, REMAINDER, PARSER = "==SUPPRESS==", "?", "*", "+", "...", "A..."
BooleanOptionalAction = "boolean_optional"
_WITHOUT_VALUE = ("store_true", "store_false", "store_const", "append_const", "count", BooleanOptionalAction)


class _Option:
    def __init__(self, flags: Any, settings: dict[str, Any]) -> None:
        self.flags = list(flags) or [settings["dest"]]
        self.settings = settings
        action = settings.get("action") or "store"
        self.action = action if isinstance(action, str) else "custom"
        self.positional = not self.flags[0].startswith("-")
        longest = ([flag for flag in self.flags if flag.startswith("--")] or self.flags)[0]
        self.dest = settings.get("dest") or (longest if self.positional else longest.lstrip("-").replace("-", "_"))
        self.nargs = 0 if self.action in _WITHOUT_VALUE else settings.get("nargs")
        self.default = settings.get("default", {"store_true": False, "store_false": True}.get(self.action))
        if self.action == BooleanOptionalAction:
            self.flags.append(f"--no-{longest[2:]}")

    def converted(self, value: Any) -> Any:
        convert = self.settings.get("type")
        return convert(value) if convert is not None and isinstance(value, str) else value

    def when_absent(self) -> Any:
        if not self.settings.get("required", self.positional and self.nargs not in (OPTIONAL, ZERO_OR_MORE, REMAINDER)):
            return self.converted(self.default) if is_known(self.default) else self.default
        convert = self.settings.get("type")
        if convert is int or convert is float:
            value = given(self.dest, "int" if convert is int else "float")
        else:
            value = given(self.dest, "str") if convert is None else convert(given(self.dest, "str"))
        return value if self.nargs in (None, OPTIONAL) else many(unknown())

    def when_given(self, flag: Any, raw: Any, before: Any) -> Any:
        value: Any = [self.converted(word) for word in raw] if isinstance(raw, list) else self.converted(raw)
        if self.action in ("store_const", "append_const") or raw is None:
            value = self.settings.get("const")
        if self.action in ("store_true", "store_false"):
            return self.action == "store_true"
        if self.action == BooleanOptionalAction:
            return not flag.startswith("--no-")
        if self.action == "count":
            return (before or 0) + 1
        if self.action in ("append", "append_const", "extend"):
            return [*(before or []), *(value if self.action == "extend" else [value])]
        return unknown() if self.action == "custom" else value


class _Commands(_Option):
    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__(["command"], {"dest": SUPPRESS, **settings, "action": "store", "nargs": PARSER})
        self.choices: dict[str, ArgumentParser] = {}

    def add_parser(self, name: str, aliases: Any = (), parents: Any = (), **settings: object) -> ArgumentParser:
        parser = ArgumentParser(parents=parents)
        for each in (name, *aliases):
            self.choices[each] = parser
        return parser

    def choose(self, words: list[str], namespace: Any) -> None:
        """With no words, any of the commands may be the one."""
        names = words[:1] or list(self.choices)
        name = next((name for name in names[:-1] if given(f"command {name}", "bool")), names[-1])
        setattr(namespace, self.dest, name)
        for key, value in vars(self.choices[name].parse_args(words[1:])).items():
            setattr(namespace, key, value)


class ArgumentParser:
    def __init__(self, *about: object, parents: Any = (), **settings: object) -> None:
        self._actions: list[_Option] = [option for parent in parents for option in parent._actions]
        self._defaults: dict[str, Any] = {key: value for parent in parents for key, value in parent._defaults.items()}

    def add_argument(self, *flags: str, **settings: Any) -> _Option:
        option = _Option(flags, settings)
        if "default" not in settings and option.dest in self._defaults:
            option.default = self._defaults[option.dest]
        self._actions.append(option)
        return option

    def add_argument_group(self, *about: object, **settings: object) -> ArgumentParser:
        return self

    add_mutually_exclusive_group = add_argument_group

    def add_subparsers(self, **settings: Any) -> _Commands:
        commands = _Commands(settings)
        self._actions.append(commands)
        return commands

    def set_defaults(self, **defaults: Any) -> None:
        self._defaults.update(defaults)
        for option in self._actions:
            option.default = defaults.get(option.dest, option.default)

    def get_default(self, dest: str) -> Any:
        return next((option.default for option in self._actions if option.dest == dest), self._defaults.get(dest))

    def parse_args(self, args: Any = None, namespace: Any = None) -> Any:
        words = script_arguments() if args is None or not is_known(args) else list(args)
        matches = native("match_arguments", [[o.flags, o.nargs] for o in self._actions], words) if words else []
        if matches is None or not is_known(matches):
            return unknown()
        found = Namespace() if namespace is None else namespace
        for option in self._actions:
            suppressed = is_known(option.default) and isinstance(option.default, str) and option.default == SUPPRESS
            if not (hasattr(found, option.dest) or suppressed or isinstance(option, _Commands)):
                setattr(found, option.dest, option.when_absent())
        for key, value in self._defaults.items():
            if not hasattr(found, key):
                setattr(found, key, value)
        command = []
        for place, flag, raw in matches:
            option = self._actions[place]
            if isinstance(option, _Commands):
                command = raw
            else:
                setattr(found, option.dest, option.when_given(flag, raw, getattr(found, option.dest, None)))
        for option in self._actions:
            if isinstance(option, _Commands):
                option.choose(command, found)
        return found

    parse_intermixed_args = parse_args

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> tuple[Any, Any]:
        return self.parse_args(args, namespace), script_arguments() if args is None else args

    def error(self, *about: object) -> None:
        raise SystemExit

    exit = error

    def print_help(self, file: object = None) -> None:
        pass

    print_usage = print_help
