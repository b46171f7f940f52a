"""`argparse`: a script gets its defaults, and whatever follows `--` on the command line."""

from __future__ import annotations

import sys
from typing import Any

from typednn._check.configs.primitives import is_missing, may_have_others, options_in, required_word
from typednn._check.libraries.primitives import (
    forget,
    given,
    is_input,
    is_known,
    is_users,
    many,
    really,
    refuse,
    script_arguments,
    surely,
    unknown,
    varied,
)

MODULES = ("argparse", "configargparse")
_SETTINGS_FOR_FILES = ("fromfile_prefix_chars", "default_config_files", "args_for_setting_config_path")

SUPPRESS, OPTIONAL, ZERO_OR_MORE, ONE_OR_MORE, REMAINDER, PARSER = "==SUPPRESS==", "?", "*", "+", "...", "A..."
BooleanOptionalAction = "boolean_optional"
# The defaults with which an option is commonly switched off.
_OFF = (None, "", 0, -1)
_WITHOUT_VALUE = ("store_true", "store_false", "store_const", "append_const", "count", "help", "version")


@really
def _matched(options: list[Any], words: list[str], settings: dict[str, Any]) -> object:
    """The place in `options`, the flag and the words of each argument; the words left over; and any complaint."""
    import argparse
    import builtins

    matches: list[object] = []
    actions: list[argparse.Action] = []

    class Record(argparse.Action):
        def __call__(self, parser: object, namespace: object, value: Any, flag: str | None = None) -> None:
            if flag or value not in (None, []):
                matches.append([actions.index(self), flag, value])

    class Quiet(argparse.ArgumentParser):
        def error(self, message: str) -> Any:
            raise argparse.ArgumentError(None, message)

    parser = Quiet(add_help=False, **settings)
    for flags, nargs, kind, choices in options:
        convert = getattr(builtins, kind) if kind else str
        actions.append(parser.add_argument(*flags, action=Record, nargs=nargs or None, type=convert, choices=choices))
        actions[-1].nargs, actions[-1].required = nargs, False
    try:
        return matches, parser.parse_known_args(words)[1], None
    except argparse.ArgumentError as error:
        return [], [], str(error)


@really
def _without_options(words: list[str]) -> object:
    """What is left if each flag is a known one. A word with `=` is a setting of its own, and not a flag's value."""
    follows = [False, *(word.startswith("-") and "=" not in word for word in words)]
    return [word for at, word in enumerate(words) if not word.startswith("-") and ("=" in word or not follows[at])]


class Namespace:
    def __init__(self, **fields: object) -> None:
        vars(self).update(fields)

    def __contains__(self, name: str) -> bool:
        return name in vars(self)


class Action:
    option_strings: Any
    dest: Any
    nargs: Any = None
    const: Any = None
    default: Any = None
    type: Any = None
    choices: Any = None
    required: Any = False
    is_config_file: Any = False
    is_config_file_arg: Any = False
    help = metavar = None

    def __init__(self, option_strings: Any, dest: Any, nargs: Any = None, *others: object, **settings: Any) -> None:
        vars(self).update(settings, option_strings=option_strings, dest=dest, nargs=nargs)

    def _converted(self, word: Any) -> Any:
        return self.type(word) if surely(word, str) and not surely(self.type, None) else word

    def _when_absent(self) -> Any:
        if not self.option_strings and (self.nargs == REMAINDER or (self.nargs == "*" and self.default is None)):
            return []
        flag = [*self.option_strings, self.dest][0]
        if not self.required and not is_missing(self.default):
            default = self._converted(self.default) if surely(self.default, str) else self.default
            return varied(self.dest, flag, default, self._others)
        if self.type is int or self.type is float:
            value = given(self.dest, "int" if self.type is int else "float")
        else:
            value = self._converted(required_word(self.dest, flag))
        if self.nargs is None and surely(self.choices, (list, tuple, dict)):
            return varied(self.dest, flag, value, self.choices)
        return value if self.nargs in (None, OPTIONAL) else many(unknown())

    def _others(self) -> Any:
        """What else it is worth giving."""
        if surely(self.default, bool):
            return [not self.default] if surely(self.nargs, int) else []
        if self.nargs is not None:
            return []
        if surely(self.choices, (list, tuple, dict)):
            return self.choices
        kind: Any = "int" if self.type is int else "float" if self.type is float else "str"
        is_plain = kind != "str" or self.type is str or (self.type is None and not surely(self.default, (int, float)))
        is_off = surely(self.default, (int, float, str, None)) and is_known(self.default) and self.default in _OFF
        return [given(self.dest, kind)] if is_off and is_plain else []

    def _described(self) -> Any:
        """As much as `_matched` can check of its words."""
        kind = "int" if self.type is int else "float" if self.type is float else ""
        is_plain = (kind or self.type is None or self.type is str) and self.nargs not in (ZERO_OR_MORE, REMAINDER)
        choices = _listed(self.choices) if is_plain and surely(self.choices, (list, tuple, dict, set)) else None
        return [self.option_strings or [self.dest], self.nargs, kind, choices if is_known(choices) else None]


@really
def _listed(choices: Any) -> object:
    return list(choices)


class _Standard(Action):
    kind: Any

    def __call__(self, parser: object, namespace: object, values: Any, flag: Any = None) -> None:
        value: Any = values
        before = getattr(namespace, self.dest, None)
        if self.kind in ("store_const", "append_const"):
            value = self.const
        elif self.kind in ("store_true", "store_false"):
            value = self.kind == "store_true"
        elif self.kind == BooleanOptionalAction:
            value = not flag.startswith("--no-")
        elif self.kind == "count":
            value = (before or 0) + 1
        if self.kind in ("append", "append_const", "extend"):
            value = [*(before or []), *(value if self.kind == "extend" else [value])]
        setattr(namespace, self.dest, value if is_known(self.kind) else unknown())


class _Commands(Action):
    def add_parser(self, name: str, aliases: Any = (), **settings: Any) -> ArgumentParser:
        parser = ArgumentParser(**settings)
        for each in (name, *aliases):
            self.choices[each] = parser
        return parser

    def _described(self) -> Any:
        return [["command"], PARSER, "", list(self.choices)]

    def _choose(self, words: list[str], namespace: Any, is_scripts: bool) -> Any:
        """With no words, any of the commands may be the one. Gives the words that are left over."""
        names = words[:1] or list(self.choices)
        name = names[-1]
        for other in names[:-1]:
            if given(f"command {other}", "bool"):
                name = other
                break
        if self.dest != SUPPRESS:
            setattr(namespace, self.dest, name)
        found, rest = self.choices[name]._parsed(words[1:], None, is_scripts)
        vars(namespace).update(vars(found))
        return rest


class ArgumentParser:
    # Code that is not read, such as Lightning's or DeepSpeed's, adds options of its own and leaves the others.
    _changeable = ("_has_others",)
    _has_others: Any = False

    def __init__(self, *about: object, parents: Any = (), argument_default: Any = None, **settings: Any) -> None:
        self._actions: list[Any] = []
        self._by_flag: dict[str, Any] = {}
        self._defaults: dict[str, Any] = {}
        self._naming_files: list[Any] = []
        self.argument_default = argument_default
        self._settings = {key: settings[key] for key in ("prefix_chars", "allow_abbrev") if key in settings}
        self._reads_files = any(name in settings for name in _SETTINGS_FOR_FILES)
        for parent in parents:
            self._defaults.update(parent._defaults)
            if not is_known(parent._has_others):
                self._has_others = unknown()
            for option in parent._actions:
                self._add_action(option)

    def add_argument(self, *flags: str, action: Any = "store", **settings: Any) -> Any:
        if not flags or flags[0][0] not in self._settings.get("prefix_chars", "-"):
            settings["required"] = settings.get("nargs") not in (OPTIONAL, ZERO_OR_MORE, REMAINDER)
            dest, flags = flags[0] if flags else settings["dest"], ()
        else:
            longest = flags[0] if len(flags) == 1 else ([flag for flag in flags if flag[1:2] == "-"] or flags)[0]
            dest = settings.get("dest") or longest.lstrip("-+").replace("-", "_")
        settings["dest"] = dest
        if "default" not in settings:
            if dest in self._defaults or self.argument_default is not None:
                settings["default"] = self._defaults.get(dest, self.argument_default)
            elif surely(action, str) and action in ("store_true", "store_false"):
                settings["default"] = action == "store_false"
        if surely(action, type) and is_users(option := action(option_strings=list(flags), **settings)):
            return self._add_action(option)
        kind = "store" if surely(action, None) else action if surely(action, str) else unknown()
        if is_known(kind) and (kind in _WITHOUT_VALUE or kind == BooleanOptionalAction):
            settings["nargs"] = 0
            if kind == BooleanOptionalAction:
                flags = (*flags, *[f"--no-{flag[2:]}" for flag in flags if flag.startswith("--")])
        return self._add_action(_Standard(list(flags), kind=kind, **settings))

    add = add_argument

    def _add_action(self, option: Any) -> Any:
        """A later option takes a flag from an earlier one, as it does wherever that is no error."""
        for flag in option.option_strings:
            if is_known(flag):
                if flag in self._by_flag:
                    earlier = self._by_flag[flag]
                    earlier.option_strings = [other for other in earlier.option_strings if other != flag]
                    if not earlier.option_strings:
                        self._actions.remove(earlier)
                self._by_flag[flag] = option
        self._actions.append(option)
        if option.is_config_file or option.is_config_file_arg:
            self._naming_files.append(option)
        return option

    def add_argument_group(self, *about: object, **settings: object) -> ArgumentParser:
        return self

    add_mutually_exclusive_group = add_argument_group

    def add_subparsers(self, dest: str = SUPPRESS, **settings: Any) -> Any:
        return self._add_action(_Commands([], dest, PARSER, choices={}))

    def set_defaults(self, **defaults: Any) -> None:
        self._defaults.update(defaults)
        for option in self._actions:
            option.default = defaults.get(option.dest, option.default)

    def get_default(self, dest: str) -> Any:
        found = [option.default for option in self._actions if option.dest == dest]
        return found[0] if found else self._defaults.get(dest)

    def parse_args(self, args: Any = None, namespace: Any = None) -> Any:
        words, is_scripts = _words(args)
        found, rest = self._parsed(words, namespace, is_scripts)
        if is_scripts and is_known(rest) and rest and is_known(self._actions) and not self._reads_files:
            if is_known(self._has_others):
                refuse(f"unrecognized arguments: {' '.join(rest)}")
        return found

    parse_intermixed_args = parse_args

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        words, is_scripts = _words(args)
        found, rest = self._parsed(words, namespace, is_scripts)
        return found, many(given("an argument", "str")) if is_scripts and not words else rest

    parse_known_intermixed_args = parse_known_args

    def _parsed(self, words: Any, namespace: Any, is_scripts: bool) -> Any:
        outcome: Any = [], [], None
        if not is_known(words) or (words and self._reads_files):
            outcome = unknown()
        elif words:
            outcome = _matched([option._described() for option in self._actions], words, self._settings)
        if is_known(outcome) and outcome[2] and is_scripts:
            refuse(outcome[2])
        elif not is_known(outcome) or outcome[2]:
            forget(namespace)
            return unknown(), unknown()
        matches, rest, _ = outcome
        found = Namespace() if namespace is None else namespace
        values, commands, command = vars(found), None, []
        for option in self._actions:
            if isinstance(option, _Commands):
                commands = option
            elif not (is_known(option.dest) and hasattr(found, option.dest)) and not _is_suppressed(option.default):
                values[option.dest] = option._when_absent()
        for key, value in self._defaults.items():
            if not hasattr(found, key):
                values[key] = value
        for place, flag, raw in matches:
            option = self._actions[place]
            if option is commands:
                command = raw
            elif raw is None:
                option(self, found, option._converted(option.const), flag)
            else:
                value = [option._converted(word) for word in raw] if isinstance(raw, list) else option._converted(raw)
                option(self, found, value, flag)
        for option in self._naming_files:
            if not self._fill_from(values[option.dest], found, [self._actions[place] for place, _, _ in matches]):
                forget(namespace)
                return unknown(), unknown()
        if not is_known(self._has_others):
            may_have_others(values)
            rest = _without_options(rest)
        return found, rest if commands is None else rest + commands._choose(command, found, is_scripts)

    def _fill_from(self, file: Any, found: Any, given_already: list[Any]) -> bool:
        """ConfigArgParse takes from a file what the command line does not give. False if that cannot be read."""
        entries = {} if surely(file, None) else options_in(file)
        if not is_known(entries):
            return False
        for key, raw in entries.items():
            option = self._by_flag.get("--" + key.removeprefix("--"))
            if option is None or option in given_already:
                continue
            words = raw if surely(raw, list) else [raw]
            if option.nargs == 0:
                if raw.lower() in ("true", "yes", "on", "1"):
                    option(self, found, None, f"--{key}")
                elif getattr(option, "kind", None) == BooleanOptionalAction:
                    option(self, found, None, f"--no-{key}")
            elif option.nargs in (None, OPTIONAL):
                for word in words:
                    option(self, found, option._converted(word), f"--{key}")
            else:
                option(self, found, [option._converted(word) for word in words], f"--{key}")
        return True

    def error(self, *about: object, **settings: object) -> None:
        raise SystemExit

    exit = error

    def print_help(self, file: object = None) -> None:
        pass

    print_usage = print_help


ArgParser = ArgumentParser


def _is_suppressed(default: Any) -> Any:
    return surely(default, str) and is_known(default) and default == SUPPRESS


def _words(args: Any) -> Any:
    """The words to parse, and whether they are the script's own. Those that a user might add are left out."""
    words = []
    for word in sys.argv[1:] if surely(args, None) else args:
        if is_known(word):
            words.append(word)
        elif not is_input(word):
            return unknown(), False
    return words, is_known(words) and words == script_arguments()
