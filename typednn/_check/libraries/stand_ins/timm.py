"""timm's models, from their installed source. The registry and the loading of weights are replaced."""

from typing import Any

import torch

from typednn._check.libraries.primitives import (
    harmless_call,
    installed_builder,
    is_known,
    is_users,
    really,
    surely,
    unknown,
    unreadable_call,
)
from typednn._check.libraries.stand_ins import frameworks
from typednn._check.libraries.stand_ins.torch_nn import _ntuple
from typednn._check.libraries.stand_ins.torch_nn_utils import trunc_normal_ as trunc_normal_
from typednn._check.libraries.stand_ins.torchvision_models import Pretrained, unread_model

READS_SOURCE = True

to_2tuple, to_3tuple, to_4tuple, to_ntuple = _ntuple(2), _ntuple(3), _ntuple(4), _ntuple
_registered: dict[str, Any] = {}
# These change what is built, or only say where its weights come from.
_REBUILDING = ("features_only", "pruned", "pretrained_cfg", "pretrained_cfg_overlay")
_LOADING = ("checkpoint_path", "cache_dir", "scriptable", "exportable", "no_jit")


def call_other(name: str, /, *arguments: object, **keywords: object) -> Any:
    """Its helpers for training leave a model where it is."""
    if name.startswith(("timm.optim.", "timm.scheduler.", "timm.data.")):
        return harmless_call(name, *arguments, **keywords)
    return unreadable_call(*arguments, **keywords)


class DropPath(torch.nn.Identity):
    pass


def register_model(fn: Any) -> Any:
    if is_users(fn):
        _registered[fn.__name__] = fn
    return fn


def register_model_deprecations(module_name: object, deprecation_map: object) -> None:
    pass


def generate_default_cfgs(cfgs: Any) -> Any:
    return cfgs


def create_model(model_name: Any, pretrained: object = False, **settings: Any) -> Any:
    given_settings = {
        name: value for name, value in settings.items() if not surely(value, None) and name not in _LOADING
    }
    if is_known(model_name) and is_known(settings) and not any(name in given_settings for name in _REBUILDING):
        variant, _, tag = model_name.partition(".")
        model = None
        if variant in _registered:
            model = _registered[variant](pretrained=False, **given_settings)
        elif found := installed_builder("timm.models", variant):
            model = found[0](
                pretrained=False, pretrained_cfg=_config(found[1]["default_cfgs"], variant, tag), **given_settings
            )
        if surely(model, torch.nn.Module):
            return model
    unread: Any = unread_model(model_name, settings)
    colours = (unknown("float"),) * 3
    unread.default_cfg = unread.pretrained_cfg = frameworks.Attributes(mean=colours, std=colours)
    return unread


@really
def _tagged(names: list[str], variant: str, tag: str) -> object:
    if tag:
        return [name for name in names if name.removesuffix("*") == f"{variant}.{tag}"]
    own = [name for name in names if name.partition(".")[0] == variant]
    return sorted(own, key=lambda name: not name.endswith("*") and name != variant)


def _config(configs: Any, variant: str, tag: str) -> Any:
    """That of the tagged weights, or else of the starred ones, or of the first that can be fetched."""
    names = _tagged(list(configs), variant, tag)
    if not is_known(names) or not names:
        return unknown()
    for name in names:
        places = [configs[name].get(key) for key in ("url", "file", "hf_hub_id")]
        if not all(map(is_known, places)):
            return unknown()
        if any(places):
            return configs[name]
    return configs[names[0]]


def build_model_with_cfg(
    model_cls: Any,
    variant: object,
    pretrained: object,
    pretrained_cfg: Any = None,
    pretrained_cfg_overlay: object = None,
    model_cfg: Any = None,
    feature_cfg: object = None,
    pretrained_strict: object = True,
    pretrained_filter_fn: object = None,
    cache_dir: object = None,
    kwargs_filter: Any = None,
    **settings: Any,
) -> Any:
    config = pretrained_cfg
    is_cut = settings.pop("features_only", False)
    if not surely(config, dict) or not is_known(settings) or not is_known(is_cut) or is_cut:
        return Pretrained(**settings)
    settings.setdefault("num_classes", config.get("num_classes", unknown("int")))
    settings.setdefault("in_chans", config.get("input_size", unknown())[0])
    if not surely(config.get("global_pool"), None):
        settings.setdefault("global_pool", config["global_pool"])
    if not is_known(is_fixed := config.get("fixed_input_size")) or is_fixed:
        settings.setdefault("img_size", config["input_size"][-2:])
    for name in kwargs_filter or ():
        settings.pop(name, None)
    model = model_cls(**settings) if surely(model_cfg, None) else model_cls(cfg=model_cfg, **settings)
    model.default_cfg = model.pretrained_cfg = frameworks.Attributes(config)
    return model
