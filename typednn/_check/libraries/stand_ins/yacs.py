"""yacs."""

from typing import Any

from typednn._check.configs.primitives import attribute, fill, merge_into
from typednn._check.libraries.primitives import deep_copy, is_known, surely, unknown
from typednn._check.libraries.stand_ins.command_lines import literal, words_of
from typednn._check.libraries.stand_ins.open_files import loaded, opened


class CfgNode(dict[Any, Any]):
    _is_config_node = True
    __getattr__ = attribute

    def __init__(self, init_dict: object = None, key_list: object = None, new_allowed: object = False) -> None:
        if not surely(init_dict, None):
            fill(self, init_dict)

    def __setattr__(self, name: str, value: object) -> None:
        self[name] = value

    def clone(self) -> Any:
        return deep_copy(self)

    @classmethod
    def load_cfg(cls, cfg_file_obj_or_str: object) -> Any:
        return cls(loaded(cfg_file_obj_or_str, "yaml"))

    def merge_from_file(self, cfg_filename: object) -> None:
        self.merge_from_other_cfg(loaded(opened(cfg_filename), "omegaconf"))

    def merge_from_other_cfg(self, cfg_other: Any) -> None:
        entries = {} if surely(cfg_other, None) else dict(cfg_other)
        if not is_known(entries):
            merge_into(self, unknown())
            return
        for key, value in entries.items():
            old: Any = self.get(key)
            if surely(value, dict) and surely(old, CfgNode):
                old.merge_from_other_cfg(value)
            else:
                self[key] = CfgNode(value) if surely(value, dict) else _like(old, value)

    def merge_from_list(self, cfg_list: Any) -> None:
        words = words_of(cfg_list)
        if not is_known(words):
            merge_into(self, unknown())
            return
        for path, value in zip(words[0::2], words[1::2], strict=False):
            for key in reversed(path.split(".")):
                value = {key: value}
            self.merge_from_other_cfg(value)

    def freeze(self, *about: object, **settings: object) -> Any:
        return unknown()

    defrost = is_frozen = set_new_allowed = register_deprecated_key = register_renamed_key = dump = freeze


load_cfg = CfgNode.load_cfg


def _like(old: object, value: Any) -> Any:
    value = literal(value) if surely(value, str) else value
    if surely(old, (list, tuple)) and surely(value, (list, tuple)):
        return list(value) if surely(old, list) else tuple(value)
    return value
