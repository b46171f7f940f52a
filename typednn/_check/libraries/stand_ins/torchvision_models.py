"""torchvision's models, from their installed source. Without that, only where their weights are is known."""

from typing import Any

import torch

from typednn._check.libraries.primitives import (
    harmless_call,
    installed_builder,
    is_known,
    many,
    on_gpu,
    part_of,
    really,
    same_device,
    surely,
    unknown,
)

MODULES = ("torchvision.models.*",)
READS_SOURCE = True

# The layers that users replace, by the names that torchvision and timm give them.
_STEMS = ("conv1", "conv_stem", "conv_proj")
_HEADS = ("fc", "head", "heads", "classifier")


def register_model(name: object = None) -> Any:
    return lambda builder: builder


def get_model(name: str, **config: Any) -> Any:
    found = installed_builder("torchvision.models", name)
    return found[0](**config) if found else unread_model(name, config)


def handle_legacy_interface(**weights: Any) -> Any:
    """A builder also takes `pretrained`, by name or as its first argument."""

    def decorate(builder: Any) -> Any:
        def build(*arguments: Any, **keywords: Any) -> Any:
            if arguments:
                keywords["pretrained"] = arguments[0]
            for name, (old_name, default) in weights.items():
                if old_name in keywords:
                    flag = keywords.pop(old_name)
                    keywords[name] = None if is_known(flag) and not flag else default
                elif not surely(keywords.get(name), None) and (
                    not is_known(keywords[name]) or surely(keywords[name], str)
                ):
                    # Some weights, of which the default ones tell the layout.
                    keywords[name] = default
            model = builder(**keywords)
            return model if surely(model, torch.nn.Module) else Pretrained()

        return build

    return decorate


def call_other(name: str, /, *arguments: object, **keywords: object) -> Any:
    """Its functions build models, but for those that look something up or wrap a module."""
    short = name.rpartition(".")[2]
    if found := installed_builder(name, short):
        # Such as `alexnet`, which is also the name of its module.
        return found[0](*arguments, **keywords)
    is_builder = short.islower() and not short.startswith(("get_", "list_", "create_", "_"))
    if is_builder and not any(surely(each, torch.nn.Module) for each in (*arguments, *keywords.values())):
        return unread_model(short, keywords)
    return harmless_call(name, *arguments, **keywords)


@really
def _is_plain_classifier(name: str) -> object:
    """Whether it is of a family that flattens its features for a head named `fc` or `classifier`."""
    import re

    families = r"(wide_|se)?res(net|next)\d|densenet\d|(tf_)?efficientnet(v2)?_|mobilenet_?v\d|alexnet$"
    return re.match(families, name) is not None


def unread_model(name: Any, settings: Any) -> Any:
    """Ours: what a builder gives whose source is not at hand."""
    model = Pretrained(**settings)
    is_whole = is_known(settings) and not any(key in settings for key in ("features_only", "global_pool"))
    if is_whole and is_known(name) and _is_plain_classifier(name) is True:
        classes = settings.get("num_classes")
        model._classes = (classes if surely(classes, int) and is_known(classes) and classes else unknown("int"),)
    return model


class Pretrained(torch.nn.Module):
    """Ours: a model whose source is not at hand."""

    # Of a plain classifier, the shape of the scores for one picture.
    _classes: Any = None

    def __init__(self, *others: object, **settings: Any) -> None:
        super().__init__()
        self._weight = torch.nn.Parameter(torch.empty(unknown(), device=settings.get("device")))

    def __getattr__(self, name: str) -> Any:
        # Its head may be changed through this.
        if name == "reset_classifier":
            self._classes = None
        elif self._classes is not None and name in _HEADS:
            self._classes = (unknown("int"),)
        return part_of(self)

    def _require_here(self, x: Any) -> None:
        behind = "the input" if is_known(self._weight.is_cuda) and self._weight.is_cuda else "the model"
        same_device(self._weight, x, ("the model", "its input"), f"move {behind} with .to(device) before the call")

    def forward(self, x: Any = None, *others: object, **settings: object) -> Any:
        self._require_here(x)
        for name in _STEMS:
            if name in self._modules:
                getattr(self, name)(x)
        if self._classes is not None and all(name in (*_STEMS, "fc", "classifier") for name in self._modules):
            return self._scores(len(x) if surely(x, torch.Tensor) else unknown("int"))
        # A head that the user has put in is called on features of unknown shape.
        for name in _HEADS:
            if name in self._modules:
                getattr(self, name)(self._weight.new_empty(unknown()))
        return on_gpu() if is_known(self._weight.is_cuda) and self._weight.is_cuda else unknown()

    def _scores(self, rows: Any) -> Any:
        features = self._weight.new_empty(rows, unknown("int"))
        for name in ("fc", "classifier"):
            if name in self._modules:
                return getattr(self, name)(features)
        return torch.nn.functional.linear(features, self._weight.new_empty(*self._classes, unknown("int")))

    def children(self) -> Any:
        if any(name in self._modules for name in _HEADS):
            return part_of(self)
        # The last ones are spelt out, so that cutting off the head keeps the first.
        return iter([_FirstStage(self._weight), *many(unknown()), unknown(), unknown()])

    def modules(self, *others: object, **settings: object) -> Any:
        return part_of(self)

    named_children = named_modules = modules

    def state_dict(self, *others: object, **settings: object) -> Any:
        return unknown()


class _FirstStage(Pretrained):
    """Its first child, which moves with it."""

    _may_be_any_layer = True

    def __init__(self, weight: Any) -> None:
        torch.nn.Module.__init__(self)
        self._weight = weight
