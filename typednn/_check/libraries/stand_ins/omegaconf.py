"""OmegaConf. `configs/trees.py` does the work."""

from typing import Any

from typednn._check.configs.primitives import (
    adopted,
    attribute,
    children,
    container,
    counts_as,
    fill,
    item,
    item_or,
    merge_into,
    parsed,
    schema_of,
    select,
    set_at,
)
from typednn._check.libraries.primitives import deep_copy, harmless_call, input_call, is_known, surely, unknown
from typednn._check.libraries.stand_ins.command_lines import words_of
from typednn._check.libraries.stand_ins.contextlib import nullcontext
from typednn._check.libraries.stand_ins.open_files import File, loaded, opened

MISSING = "???"


class Container:
    """Ours: what its dicts and lists share."""

    _is_config_node = True
    _content: Any

    def __init__(self, content: object, *others: object, **settings: object) -> None:
        vars(self)["_parent"] = None
        fill(self, content)

    __getitem__ = item

    def __setitem__(self, key: object, value: object) -> None:
        self._content[key] = adopted(self, value)

    def __delitem__(self, key: object) -> None:
        del self._content[key]

    def __len__(self) -> int:
        return len(self._content)

    def __eq__(self, other: object) -> Any:
        return container(self, True) == container(other, True)

    def copy(self) -> Any:
        return deep_copy(self)

    __copy__ = copy

    def merge_with(self, *others: object) -> None:
        for other in others:
            merge_into(self, other)

    def merge_with_dotlist(self, dotlist: Any) -> None:
        words = words_of(dotlist)
        if not is_known(words):
            merge_into(self, unknown())
            return
        for word in words:
            key, equals, value = word.partition("=")
            set_at(self, key, parsed(value, "omegaconf") if equals else None)

    def merge_with_cli(self) -> None:
        self.merge_with_dotlist(None)


class DictConfig(Container):
    __getattr__, get = attribute, item_or
    __setattr__, __delattr__ = Container.__setitem__, Container.__delitem__

    def __contains__(self, key: object) -> Any:
        if not is_known(value := item_or(self, key, Container)):
            return unknown("bool")
        return value is not Container

    def __iter__(self) -> Any:
        return iter(self._content)

    def keys(self) -> Any:
        return self._content.keys()

    def values(self) -> Any:
        return children(self).values()

    def items(self) -> Any:
        return children(self).items()

    def pop(self, key: object, default: object = None) -> Any:
        value = self.get(key, default)
        self._content.pop(key, None)
        return value

    def setdefault(self, key: object, default: object = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def update(self, other: Any = (), /, **more: object) -> None:
        for key, value in dict(other, **more).items():
            self[key] = value

    def clear(self) -> None:
        self._content.clear()


class ListConfig(Container):
    def __getitem__(self, index: Any) -> Any:
        return children(self)[index] if surely(index, slice) else item(self, index)

    def __iter__(self) -> Any:
        return iter(children(self))

    def __reversed__(self) -> Any:
        return reversed(children(self))

    def __contains__(self, value: object) -> Any:
        return value in children(self)

    def __add__(self, other: Any) -> Any:
        return ListConfig([*self, *other])

    def __radd__(self, other: Any) -> Any:
        return ListConfig([*other, *self])

    def __iadd__(self, other: Any) -> Any:
        self.extend(other)
        return self

    def append(self, value: object) -> None:
        self._content.append(adopted(self, value))

    def insert(self, index: int, value: object) -> None:
        self._content.insert(index, adopted(self, value))

    def extend(self, values: Any) -> None:
        self._content.extend([adopted(self, value) for value in values])

    def pop(self, index: int = -1) -> Any:
        value = self[index]
        del self._content[index]
        return value

    def __getattr__(self, name: str) -> Any:
        return getattr(children(self) if name in ("index", "count") else self._content, name)


counts_as(DictConfig, "Mapping", "MutableMapping")
counts_as(ListConfig, "Sequence", "MutableSequence")


def _created(obj: Any) -> Any:
    if not is_known(obj) and not surely(obj, (dict, list)):
        return DictConfig(obj)
    return ListConfig(obj) if surely(obj, (list, tuple, ListConfig)) else DictConfig({} if obj is None else obj)


class _OmegaConf:
    def create(self, obj: Any = None, *others: object, **settings: object) -> Any:
        return _created(parsed(obj, "omegaconf") if surely(obj, str) else obj)

    structured = create

    def load(self, file_: Any) -> Any:
        return _created(loaded(file_ if surely(file_, File) else opened(file_), "omegaconf"))

    def save(self, config: object, f: object, resolve: object = False) -> None:
        opened(f, "w")

    def merge(self, first: object, *others: object, **settings: object) -> Any:
        merged = _created(first)
        merged.merge_with(*others, *([unknown()] if settings else []))
        return merged

    unsafe_merge = merge

    def from_dotlist(self, dotlist: object) -> Any:
        config = DictConfig({})
        config.merge_with_dotlist(dotlist)
        return config

    def from_cli(self, args_list: object = None) -> Any:
        return self.from_dotlist(args_list)

    def to_container(self, cfg: object, resolve: object = False, **settings: object) -> Any:
        return unknown() if "structured_config_mode" in settings else container(cfg, resolve)

    def to_object(self, cfg: Any) -> Any:
        if surely(cfg, ListConfig):
            return [self.to_object(value) for value in cfg]
        if not surely(cfg, DictConfig):
            return cfg
        if not is_known(level := children(cfg)):
            return unknown()
        values = {key: self.to_object(value) for key, value in level.items()}
        return values if schema_of(cfg) is None else schema_of(cfg)(**values)

    def resolve(self, cfg: Any) -> None:
        if surely(cfg, DictConfig):
            merge_into(cfg, container(cfg, True))

    def select(self, cfg: object, key: object, default: object = None, **settings: object) -> Any:
        return select(cfg, key, default)

    def update(self, cfg: Any, key: Any, value: object = None, merge: bool = True, **settings: object) -> None:
        if surely(cfg, Container):
            if not merge:
                set_at(cfg, key, None)
            set_at(cfg, key, value)

    def is_config(self, obj: object) -> Any:
        return isinstance(obj, Container)

    def is_dict(self, obj: object) -> Any:
        return isinstance(obj, DictConfig)

    def is_list(self, obj: object) -> Any:
        return isinstance(obj, ListConfig)

    def register_new_resolver(self, *about: object, **settings: object) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return lambda *arguments, **settings: harmless_call(f"OmegaConf.{name}", *arguments)


OmegaConf = _OmegaConf()
call_other = input_call


def open_dict(config: object) -> Any:
    return nullcontext(config)


read_write = open_dict


def II(interpolation: str) -> str:
    return "${" + interpolation + "}"


def SI(interpolation: str) -> str:
    return interpolation
