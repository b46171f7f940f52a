"""Hugging Face's `HfArgumentParser`."""

from typing import Any

from typednn._check.libraries.primitives import given, is_known, surely, unknown
from typednn._check.libraries.stand_ins.command_lines import Options, converter, parameters, spellings, words_of
from typednn._check.libraries.stand_ins.open_files import loaded, opened

MODULES = ("transformers.hf_argparser",)


def _add(options: Options, each: Any) -> None:
    name, flags = each.name, spellings(each.name)
    if each.kind == "bool":
        default = each.default if each.has_default or each.is_optional else False
        options.value(name, flags, converter("bool"), default, False, nargs="?", const=True)
        if is_known(default) and default is True:
            options.switch(name, spellings(f"no_{name}"), True, "store_false")
    else:
        settings = {"nargs": "+"} if each.kind == "list" else {"choices": each.choices}
        options.value(name, flags, converter(each.item or each.kind), each.default, not each.has_default, **settings)


class HfArgumentParser:
    def __init__(self, dataclass_types: Any = (), **settings: object) -> None:
        self.dataclass_types = list(dataclass_types) if surely(dataclass_types, (list, tuple)) else [dataclass_types]
        self._has_others = False

    def add_argument(self, *flags: object, **settings: object) -> None:
        self._has_others = True

    def parse_args_into_dataclasses(
        self, args: Any = None, return_remaining_strings: Any = False, **others: Any
    ) -> Any:
        options, takes_all = Options(), not (return_remaining_strings or self._has_others)
        words = words_of(args)
        for cls in self.dataclass_types:
            listed = _fields(cls)
            usually_given = getattr(cls, "_usually_given", ()) if is_known(listed) else ()
            takes_all = takes_all and is_known(listed) and not usually_given
            for each in listed if is_known(listed) else ():
                if each.name in usually_given and is_known(words) and not words:
                    each.default = given(each.name, "bool")
                _add(options, each)
        reads_files = "args_filename" in others or "args_file_flag" in others
        values, rest = options.read(unknown() if reads_files else words, takes_all)
        return *self.parse_dict(values), *[unknown()] * self._has_others, *[rest] * return_remaining_strings

    def parse_dict(self, args: Any, allow_extra_keys: object = False) -> Any:
        return tuple(_made(cls, args) for cls in self.dataclass_types)

    def parse_json_file(self, json_file: object, allow_extra_keys: object = False) -> Any:
        return self.parse_dict(loaded(opened(json_file), "json"))

    def parse_yaml_file(self, yaml_file: object, allow_extra_keys: object = False) -> Any:
        return self.parse_dict(loaded(opened(yaml_file), "yaml"))

    def __getattr__(self, name: str) -> Any:
        # It may set other defaults.
        self.parse_args_into_dataclasses = self._unknown  # type: ignore[method-assign]
        return unknown()

    def _unknown(self, *arguments: object, **settings: object) -> Any:
        return unknown()


def _fields(cls: Any) -> Any:
    listed = parameters(cls)
    return unknown() if not is_known(listed) or (listed and listed[-1].name == "**") else listed


def _made(cls: Any, values: Any) -> Any:
    if not is_known(listed := _fields(cls)):
        return unknown()
    if not is_known(values):
        return cls(**unknown())
    return cls(**{each.name: values[each.name] for each in listed if each.name in values})
