"""`ml_collections`. A `FieldReference`, and what is worked out from one, is unknown."""

from typing import Any

from typednn._check.configs.primitives import adopted, attribute, container, fill, merge_into, module_at, select
from typednn._check.libraries.primitives import deep_copy, is_known, surely, unknown
from typednn._check.libraries.stand_ins import absl
from typednn._check.libraries.stand_ins.command_lines import literal, words_of
from typednn._check.libraries.stand_ins.contextlib import nullcontext


class ConfigDict:
    _is_config_node = True
    _content: Any
    __getattr__ = attribute

    def __init__(self, initial_dictionary: object = None, *others: object, **settings: object) -> None:
        fill(self, {} if surely(initial_dictionary, None) else initial_dictionary)

    def get(self, key: object, default: object = None) -> Any:
        return select(self, key, default)

    def __getitem__(self, key: object) -> Any:
        return select(self, key, unknown())

    def __setitem__(self, key: Any, value: Any) -> None:
        if surely(key, str) and is_known(key) and "." in key:
            first, _, rest = key.partition(".")
            self[first][rest] = value
        elif surely(value, int) and surely(self._content.get(key), float):
            self._content[key] = float(value)
        else:
            self._content[key] = adopted(self, value)

    def __delitem__(self, key: object) -> None:
        del self._content[key]

    __setattr__, __delattr__ = __setitem__, __delitem__

    def __contains__(self, key: object) -> Any:
        return key in self._content

    def __len__(self) -> int:
        return len(self._content)

    def keys(self) -> Any:
        return sorted(self._content)

    def __iter__(self) -> Any:
        return iter(self.keys())

    def values(self) -> Any:
        return [self._content[key] for key in self.keys()]

    def items(self) -> Any:
        return [(key, self._content[key]) for key in self.keys()]

    def to_dict(self, *others: object, **settings: object) -> Any:
        return container(self)

    def update(self, other: Any = (), /, **more: object) -> None:
        self._update(dict(other, **more), is_deep=True)

    def update_from_flattened_dict(self, flattened_dict: Any, strip_prefix: Any = "") -> None:
        self._update(unknown() if strip_prefix else flattened_dict, is_deep=False)

    def _update(self, entries: Any, is_deep: bool) -> None:
        if not is_known(entries):
            merge_into(self, unknown())
            return
        for key, value in entries.items():
            if is_deep and surely(value, (dict, ConfigDict)) and surely(self.get(key), ConfigDict):
                self[key].update(value)
            else:
                self[key] = value

    def lock(self) -> Any:
        return self

    unlock = lock

    def unlocked(self) -> Any:
        return nullcontext(self)

    ignore_type = unlocked

    def copy_and_resolve_references(self) -> Any:
        return deep_copy(self)

    def get_ref(self, *key: object, **settings: object) -> Any:
        return unknown()

    get_oneway_ref = get_type = to_json = to_json_best_effort = to_yaml = get_ref


def create(**entries: object) -> Any:
    return ConfigDict(entries)


def DEFINE_config_dict(name: str, config: Any, *others: object, **settings: object) -> Any:
    return absl.define(name, lambda flag: _overridden(name, config))


def DEFINE_config_file(name: str, default: object = None, *others: object, **settings: object) -> Any:
    def read(flag: Any) -> Any:
        path = flag.parsed(str, default, is_required=default is None)
        if not is_known(path):
            return ConfigDict(unknown())
        file, colon, argument = path.partition(":")
        return _overridden(name, module_at(file).get_config(*([argument] if colon else [])))

    return absl.define(name, read)


def _overridden(name: str, config: Any) -> Any:
    words = words_of(None)
    if not is_known(words) or not surely(config, ConfigDict):
        return ConfigDict(unknown())
    for word, after in zip(words, [*words[1:], "--"], strict=False):
        flag, equals, text = word.partition("=")
        if flag.startswith((f"--{name}.", f"--no{name}.")):
            key = flag.partition(".")[2]
            old, text = config[key], text if equals else after
            if "[" in key:
                config[key.partition("[")[0]] = unknown()
            elif surely(old, bool):
                config[key] = absl.truth(text) if equals else flag.startswith(f"--{name}.")
            else:
                config[key] = text if surely(old, str) else literal(text)
    return config
