"""Hydra. `configs/composing.py` puts the configuration together."""

from typing import Any

from typednn._check.configs.primitives import children, folder_of, merge_into, module_named, schema_of
from typednn._check.configs.primitives import compose as composed
from typednn._check.libraries.primitives import deep_copy, input_call, is_known, surely, unknown
from typednn._check.libraries.stand_ins import functools, os
from typednn._check.libraries.stand_ins.command_lines import words_of
from typednn._check.libraries.stand_ins.contextlib import nullcontext
from typednn._check.libraries.stand_ins.omegaconf import Container, DictConfig, ListConfig, OmegaConf

call_other = input_call

_stored: dict[str, object] = {}
_folders: list[object] = []


class ConfigStore:
    @staticmethod
    def instance() -> Any:
        return ConfigStore()

    def store(self, name: str, node: object, group: Any = None, package: object = None, **others: object) -> None:
        path = name if group is None else f"{group}/{name}"
        _stored[path.removesuffix(".yaml")] = node, package


def main(config_path: Any = None, config_name: Any = None, **settings: object) -> Any:
    def decorator(task: Any) -> Any:
        def decorated(cfg_passthrough: object = None) -> Any:
            if cfg_passthrough is not None:
                return task(cfg_passthrough)
            folder = "" if config_path is None else os.fspath(config_path)
            # Before version 1.0, the path was that of the primary file.
            is_old = is_known(folder) and folder.endswith((".yaml", ".yml"))
            words = unknown() if is_old else words_of(None)
            task(DictConfig(composed(folder, config_name, words, _stored, folder_of(task))))

        return functools.update_wrapper(decorated, task)

    return decorator


def initialize(config_path: Any = None, *others: object, **settings: object) -> Any:
    return initialize_config_dir(os.join(folder_of(), config_path or ""))


def initialize_config_dir(config_dir: object, *others: object, **settings: object) -> Any:
    _folders[:] = [config_dir]
    return nullcontext()


def initialize_config_module(*about: object, **settings: object) -> Any:
    return initialize_config_dir(unknown())


def compose(config_name: object = None, overrides: Any = None, **settings: object) -> Any:
    folder = _folders[0] if _folders else unknown()
    return DictConfig(composed(folder, config_name, [] if overrides is None else overrides, _stored))


def get_original_cwd() -> Any:
    return os.getcwd()


def to_absolute_path(path: object) -> Any:
    return os.abspath(path)


def get_object(path: Any) -> Any:
    if not is_known(path):
        return module_named(path)
    top, *parts = path.split(".")
    found = module_named(top)
    for part in parts:
        found = getattr(found, part)
    return found


get_class = get_method = get_static_method = get_object


def instantiate(config: Any, *arguments: object, **keywords: Any) -> Any:
    if surely(config, None):
        return None
    if not is_known(config) and not surely(config, dict):
        return module_named(config)(*arguments, **keywords)
    node: Any = deep_copy(config) if surely(config, Container) else OmegaConf.create(config)
    given = {}
    for key, value in keywords.items():
        # Other objects are handed on as they are.
        if is_known(key) and surely(value, (dict, list, Container, str, int, float, None)):
            merge_into(node, {key: value})
        else:
            given[key] = value
    return _built(node, "none", arguments, given)


call = instantiate


def _built(node: Any, convert: Any, arguments: Any = (), given: Any = ()) -> Any:
    if not surely(node, Container):
        return node
    level = children(node)
    if not is_known(level) and not (surely(level, dict) and _has(level, "_target_")):
        return module_named(unknown())(*arguments, **dict(given))
    if surely(node, ListConfig):
        items = [_built(value, convert) for value in level]
        return ListConfig(items) if convert == "none" else items
    level.update(given)
    convert = _setting(level, "_convert_", convert)
    is_partial, is_recursive = _setting(level, "_partial_", False), _setting(level, "_recursive_", True)
    listed, target = _setting(level, "_args_", ()), _setting(level, "_target_", None)
    if is_recursive or target is None:
        level = {key: _built(value, convert) for key, value in level.items()}
    elif convert != "none":
        level = {key: OmegaConf.to_container(value, resolve=True) for key, value in level.items()}
    if target is None:
        if convert == "object" and schema_of(node) is not None:
            return schema_of(node)(**level)
        return DictConfig(level) if convert == "none" or (convert == "partial" and schema_of(node)) else level
    target = get_object(target) if surely(target, str) or not is_known(target) else target
    arguments = arguments or [_built(value, convert) for value in listed]
    return functools.partial(target, *arguments, **level) if is_partial else target(*arguments, **level)


def _setting(level: Any, key: str, default: object) -> Any:
    """One that is not written is taken to be absent, although unknown settings may have been merged in."""
    return level.pop(key) if _has(level, key) else default


def _has(level: Any, key: str) -> Any:
    found = key in level
    return is_known(found) and found
