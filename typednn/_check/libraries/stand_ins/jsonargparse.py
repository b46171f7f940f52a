"""jsonargparse's commands that are made from signatures, and its `ArgumentParser` without links or subcommands."""

import dataclasses
import importlib
from typing import Any

from typednn._check.configs.primitives import callers_names, member_names, parsed
from typednn._check.libraries.primitives import is_known, really, surely, unknown
from typednn._check.libraries.stand_ins import argparse
from typednn._check.libraries.stand_ins.command_lines import (
    Options,
    Parameter,
    add_fields,
    converter,
    is_group,
    parameters,
    start,
    words_of,
)
from typednn._check.libraries.stand_ins.open_files import loaded, opened

call_other = None


@really
def _without_config(words: list[str], flag: str = "--config") -> object:
    """The file of settings, if it comes before all other words, and those words."""
    if words[:1] == [flag] and words[1:]:
        return words[1], words[2:]
    return (words[0].partition("=")[2], words[1:]) if words and words[0].startswith(f"{flag}=") else (None, words)


def _converter(each: Any) -> Any:
    def convert(word: Any) -> Any:
        if not is_known(word) or (each.kind in ("str", "path") and not (each.is_optional and word == "null")):
            return converter(each.kind)(word)
        return _typed(parsed(word, "omegaconf"), each)

    return convert


def _typed(value: Any, each: Any) -> Any:
    if surely(value, None):
        return None
    if each.kind in ("list", "tuple") and surely(value, (list, tuple)):
        return [converter(each.item)(item) if each.item != "bool" else item for item in value]
    return value if each.kind == "bool" else converter(each.kind)(value)


def _add(options: Options, name: str, each: Any, flags: Any = None) -> None:
    default = each.default
    if surely(default, (dict, list, str)) or (each.kind == "float" and surely(default, int)):
        default = _typed(default, each)
    is_required = not each.has_default and not each.is_optional
    options.value(name, [f"--{name}"] if flags is None else flags, _converter(each), default, is_required)


def auto_cli(components: Any = None, args: Any = None, *, as_positional: bool = True, **settings: object) -> Any:
    def add(options: Options, name: str, each: Any) -> None:
        is_positional = as_positional and not each.has_default and not each.is_optional and "." not in name
        _add(options, name, each, [] if is_positional else [f"--{name}"])

    def call(callee: Any, words: Any, is_last: bool) -> Any:
        file, words = _without_config(words) if is_known(words) else (None, words)
        saved = None if file is None else loaded(opened(file), "omegaconf")
        if file is not None and not (is_known(saved) and is_last):
            saved, words = None, unknown()
        options = Options()
        make = add_fields(options, callee, add, saved)
        if not is_last:
            options.value("<command>", [], str, None, False, nargs="...")
        values, _ = options.read(words)
        return make(values), values.get("<command>", [])

    if surely(components, None):
        components = [callers_names()[name] for name in member_names(None)]
    if surely(components, list):
        components = components[0] if len(components) == 1 else {each.__name__: each for each in components}
    has_other_defaults = "set_defaults" in settings or "default_config_files" in settings
    return start(components, unknown() if has_other_defaults else words_of(args), call)


CLI = auto_cli
ActionConfigFile = "config"


class Namespace(argparse.Namespace):
    """A name with dots stands for namespaces inside one another."""

    def __getattr__(self, name: str) -> Any:
        return unknown()

    def __getitem__(self, key: str) -> Any:
        first, _, rest = key.partition(".")
        return getattr(self, first)[rest] if rest else getattr(self, first)

    def __setitem__(self, key: str, value: object) -> None:
        first, _, rest = key.partition(".")
        if rest:
            vars(self).setdefault(first, Namespace())[rest] = value
        else:
            setattr(self, first, value)

    def items(self) -> Any:
        return vars(self).items()

    def as_dict(self) -> Any:
        return {name: x.as_dict() if surely(x, Namespace) else x for name, x in vars(self).items()}


def _at(tree: Any, name: str, default: Any) -> Any:
    """What a file of settings holds under a name with dots."""
    for key in name.split("."):
        if not is_known(tree) or not surely(tree, dict) or key not in tree:
            return default if is_known(tree) else unknown()
        tree = tree[key]
    return tree


class ArgumentParser:
    _changeable = ("_is_followed",)

    def __init__(self, *about: object, **settings: object) -> None:
        self._is_followed: Any = "default_config_files" not in settings and "parents" not in settings
        self._config_flag = ""
        self._plain: list[Any] = []
        # Each callee, the name under which its parameters lie, and their other defaults.
        self._groups: list[Any] = []

    def __getattr__(self, name: str) -> Any:
        self._is_followed = False
        return unknown()

    def add_argument(self, *flags: str, action: Any = None, **settings: Any) -> None:
        name = settings.get("dest") or flags[-1].lstrip("-").replace("-", "_")
        kind = settings.get("type", str)
        if surely(action, str) and action == ActionConfigFile:
            self._config_flag = flags[-1]
        elif surely(kind, type) and is_known(parameters(kind)):
            self._is_followed = self._is_followed and dataclasses.is_dataclass(kind)
            self._groups.append((kind, name, settings.get("default")))
        elif surely(action, None) and "nargs" not in settings:
            each = Parameter()
            each.name, each.item, each.default = name, "", settings.get("default")
            each.kind = next((known.__name__ for known in (int, float, str, bool) if kind is known), "")
            each.has_default = each.is_optional = flags[0][0] == "-" and not settings.get("required")
            self._plain.append((each, [flag for flag in flags if flag[0] == "-"], None))
        elif surely(action, str) and action in ("store_true", "store_false"):
            each = Parameter()
            each.name, each.default = name, action == "store_false"
            self._plain.append((each, list(flags), action))
        else:
            self._is_followed = False

    def add_class_arguments(self, class_type: Any, nested_key: Any = None, **settings: Any) -> None:
        is_whole = surely(nested_key, str) and "skip" not in settings and is_known(listed := parameters(class_type))
        self._is_followed = self._is_followed and is_whole and all(each.name != "**" for each in listed)
        self._groups.append((class_type, nested_key, settings.get("default")))

    def parse_args(self, args: Any = None, *others: object, **settings: object) -> Any:
        words = words_of(args)
        if not is_known(self._is_followed) or not self._is_followed or others or not is_known(words):
            return unknown()
        file, words = _without_config(words, self._config_flag) if self._config_flag else (None, words)
        saved = {} if file is None else loaded(opened(file), "omegaconf")
        if not is_known(saved):
            return unknown()

        def add(options: Options, name: str, each: Any, flags: Any = None) -> None:
            if not is_known(value := _at(saved, name, Parameter)) or value is not Parameter:
                each.default, each.has_default = value, True
            _add(options, name, each, flags)

        options = Options()
        for each, flags, action in self._plain:
            if action is None:
                add(options, each.name, each, flags)
            else:
                options.switch(each.name, flags, _at(saved, each.name, each.default), action)
        for callee, name, default in self._groups:
            add_fields(options, callee, add, default, f"{name}.")
        found = Namespace()
        values, rest = options.read(words)
        for name, value in values.items():
            is_described = is_known(rest) and f"--{name}" not in words and surely(_at(saved, name, None), dict)
            found[name] = _at(saved, name, None) if is_described else value
        return found

    def instantiate(self, cfg: Any, *others: object, **settings: object) -> Any:
        if not surely(cfg, Namespace):
            return unknown()
        made = Namespace(**vars(cfg))
        for callee, name, _ in self._groups:
            made[name] = _instance(callee, cfg[name])
        return made

    instantiate_classes = instantiate


def _instance(cls: Any, values: Any) -> Any:
    given = {}
    for each in parameters(cls):
        value = values[each.name]
        if not each.name.startswith("*"):
            given[each.name] = _instance(each.cls, value) if is_group(each) else by_path(value, each.cls is not None)
    return cls(**given)


def by_path(value: Any, is_object: bool = False) -> Any:
    """Ours: the object that a dict with `class_path` and `init_args` describes. Any other value is as it was."""
    if not (surely(value, dict) and is_known(value) and "class_path" in value):
        return unknown() if is_object and surely(value, (str, dict)) else value
    module, _, name = value["class_path"].rpartition(".")
    cls: Any = getattr(importlib.import_module(module), name) if is_known(module) and module else None
    # For a parameter that is a callable, it gives a function that makes the object later.
    if not surely(cls, type) or not is_object:
        return unknown()
    return cls(**{key: by_path(item) for key, item in value.get("init_args", {}).items()})
