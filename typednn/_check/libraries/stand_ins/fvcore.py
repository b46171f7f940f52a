"""fvcore's registry, which detectron2 shares, and its variant of yacs."""

from typing import Any

from typednn._check.configs.primitives import fill_registry
from typednn._check.libraries.primitives import is_known, surely, unknown
from typednn._check.libraries.stand_ins import yacs
from typednn._check.libraries.stand_ins.open_files import loaded, opened

MODULES = ("fvcore.common.registry", "fvcore.common.config", "detectron2.utils.registry")

call_other = None


class Registry:
    def __init__(self, name: object) -> None:
        self._obj_map: dict[str, Any] = {}

    def register(self, obj: Any = None) -> Any:
        def add(item: Any) -> Any:
            self._obj_map[item.__name__] = item
            return item

        return add if surely(obj, None) else add(obj)

    def get(self, name: Any) -> Any:
        fill_registry(self._obj_map, name)
        return self._obj_map[name] if is_known(name) and name in self._obj_map else unknown()

    def __contains__(self, name: object) -> Any:
        return unknown("bool")


class CfgNode(yacs.CfgNode):
    def merge_from_file(self, cfg_filename: object, allow_unsafe: object = False) -> None:
        settings = loaded(opened(cfg_filename), "omegaconf")
        is_whole = surely(settings, dict) and "_BASE_" not in settings
        self.merge_from_other_cfg(settings if is_whole else unknown())
