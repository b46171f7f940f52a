"""timm's models, from their installed source. The registry and the loading of weights are replaced."""

from typing import Any

import torch

from typednn._check.libraries.primitives import (
    as_tensor,
    harmless_call,
    installed_builder,
    is_known,
    is_users,
    really,
    surely,
    unknown,
    unreadable_call,
)
from typednn._check.libraries.stand_ins import PIL, frameworks
from typednn._check.libraries.stand_ins.torch_nn import _ntuple
from typednn._check.libraries.stand_ins.torch_nn_utils import trunc_normal_ as trunc_normal_
from typednn._check.libraries.stand_ins.torchvision_models import Pretrained, unread_model

READS_SOURCE = True

to_2tuple, to_3tuple, to_4tuple, to_ntuple = _ntuple(2), _ntuple(3), _ntuple(4), _ntuple
_registered: dict[str, Any] = {}
# These change what is built, or only say where its weights come from.
_REBUILDING = ("features_only", "pruned", "pretrained_cfg", "pretrained_cfg_overlay")
_LOADING = ("checkpoint_path", "cache_dir", "scriptable", "exportable", "no_jit")
# With these a transform may give something other than one picture of floats.
_OTHER_PICTURES = ("use_prefetcher", "separate", "tf_preprocessing", "normalize", "naflex", "patchify")


def call_other(name: str, /, *arguments: object, **keywords: object) -> Any:
    """Its helpers for training leave a model where it is."""
    if name.startswith(("timm.optim.", "timm.scheduler.", "timm.data.", "timm.utils.", "timm.loss.")):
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


class SoftTargetCrossEntropy(torch.nn.Module):
    def forward(self, x: Any, target: Any) -> Any:
        return (as_tensor(x) * as_tensor(target)).sum(-1).mean()


class LabelSmoothingCrossEntropy(torch.nn.Module):
    def __init__(self, smoothing: object = 0.1) -> None:
        super().__init__()

    def forward(self, x: Any, target: Any) -> Any:
        return as_tensor(x).gather(-1, target.unsqueeze(1)).mean()


class Mixup:
    def __init__(self, *others: object, **settings: Any) -> None:
        self.num_classes = settings.get("num_classes", unknown("int"))

    def __call__(self, x: Any, target: Any) -> Any:
        """Older releases made the mixed labels on the GPU, wherever the given ones were."""
        is_on_gpu = surely(target, torch.Tensor) and is_known(target.is_cuda) and target.is_cuda
        rows = len(target) if is_on_gpu else unknown("int")
        return x, target.new_empty(rows, self.num_classes, dtype=torch.float32) if is_on_gpu else unknown()


def create_transform(input_size: Any = 224, *others: object, **settings: Any) -> Any:
    if others or not is_known(settings) or any(name in settings for name in _OTHER_PICTURES):
        return unknown()
    return _Transform((input_size, input_size) if surely(input_size, int) else input_size[-2:])


class _Transform:
    def __init__(self, sides: Any) -> None:
        self._sides = sides

    def __getattr__(self, name: str) -> Any:
        # Its steps may be replaced.
        self._sides = None
        return unknown()

    def __call__(self, image: Any) -> Any:
        if surely(self._sides, None) or not surely(image, PIL.Image):
            return unknown()
        return torch.empty(image._channels, self._sides[0], self._sides[1], dtype=torch.float32, device="cpu")
