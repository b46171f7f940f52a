"""Hugging Face's models and their outputs. Sizes come from a model's config, where that is at hand."""

import types
from typing import Any

import torch

from typednn._check.configs.primitives import parameters_of
from typednn._check.libraries.primitives import (
    as_tensor,
    forget,
    is_known,
    many,
    mismatch,
    model_settings,
    on_gpu,
    part_of,
    surely,
    unknown,
)
from typednn._check.libraries.stand_ins import frameworks
from typednn._check.libraries.stand_ins.torchvision_models import Pretrained

MODULES = ("transformers.modeling_utils",)

call_other = None

# The first of these that a model is given goes straight into its first layer.
_INPUTS = ("input_ids", "inputs_embeds", "pixel_values", "input_values", "input_features", "inputs")
# These give one vector of the config's width for each token, and the first kind a pooled one as well.
_POOLING_TYPES = ("albert", "bert", "camembert", "mpnet", "roberta", "xlm-roberta")
_TEXT_TYPES = (
    *_POOLING_TYPES,
    *("deberta", "deberta-v2", "distilbert", "electra", "gemma", "gpt2", "gpt_neox"),
    *("llama", "mistral", "modernbert", "qwen2", "qwen3"),
)
# These do so for a number of patches, frames or decoded tokens that is not worked out.
_OTHER_TYPES = ("bart", "deit", "dinov2", "hubert", "t5", "vit", "wav2vec2", "wavlm")
# Through these a program may change the size of the last layer.
_RESIZING = ("resize_token_embeddings", "set_output_embeddings", "lm_head", "cls", "classifier", "score")
_BASE_SIZED = ("bert", "distilbert", "gpt2", "roberta")
_WIDTHS = ("n_embd", "dim", "d_model")
_SPREADING = ("quantization_config", "load_in_8bit", "load_in_4bit", "tp_plan")


def _config(source: Any, kind: str, changes: Any) -> Any:
    saved = model_settings(source)
    config = frameworks.Attributes(saved or {})
    if saved is None and surely(source, None):
        config["model_type"] = kind.removesuffix("Config").lower()
        if config["model_type"] in _BASE_SIZED and not any(name in changes for name in _WIDTHS):
            config["hidden_size"] = 768
    config.update(changes)
    if is_known(changes) and "id2label" in changes:
        config["num_labels"] = len(changes["id2label"])
    for name in _WIDTHS:
        if is_known(config) and name in config and "hidden_size" not in config:
            config["hidden_size"] = config[name]
    return config


def _config_for(first: Any, settings: Any) -> Any:
    config = settings.get("config", first)
    config = config if surely(config, frameworks.Attributes) else _config(config, "", settings)
    if is_known(config):
        config.setdefault("hidden_size", unknown("int"))
    return config


def _type_in(kind: str) -> Any:
    name = kind.removesuffix("Model").removesuffix("LMHead").removesuffix("Encoder").partition("For")[0].lower()
    return name if name in _TEXT_TYPES or name in _OTHER_TYPES else unknown("str")


def _place(model: Any, settings: Any) -> bool:
    """Puts a model that has been loaded where its device map says. Gives whether that is one place."""
    model.to(dtype=unknown("dtype"))
    if is_known(settings) and all(surely(settings.get(name), None) for name in _SPREADING):
        place = settings.get("device_map")
        if surely(place, None):
            return True
        if surely(place, dict) and is_known(place) and list(place) == [""]:
            place = place[""]
        is_named = surely(place, str) and is_known(place) and place.startswith(("cuda", "cpu"))
        if is_named or surely(place, (int, torch.device)):
            model.to(place)
            return True
    # Its parts may be anywhere, and hooks then move its input.
    forget(model)
    return False


def _other_entries() -> Any:
    return dict(many((unknown("str"), unknown())))


class _Output(frameworks.Attributes):
    """Which of its fields are there, and so their places, depends on the model."""

    _leading: Any = ()

    def __getitem__(self, key: Any) -> Any:
        if surely(key, int) and is_known(key) and 0 <= key < len(self._leading):
            return self._leading[key]
        found = dict.get(self, key) if is_known(key) and surely(key, str) else None
        if surely(found, tuple) or (is_known(found) and found is not None):
            return found
        return vars(self)["_rest"][key] if "_rest" in vars(self) else unknown()


class _Model(Pretrained):
    def __init__(self, kind: str, first: Any, settings: Any) -> None:
        super().__init__()
        self._is_whole = _place(self, settings)
        self._kind, self.config = kind, (config := _config_for(first, settings))
        if is_known(config):
            # A class such as `BertModel` tells the type of a model whose config is not at hand.
            config.setdefault("model_type", _type_in(kind))
        self._type, self._width = config["model_type"], config["hidden_size"]
        self._pools = self._is_of(_POOLING_TYPES) and is_known(settings) and "add_pooling_layer" not in settings
        self.num_labels, self.vocab_size = config["num_labels"], config["vocab_size"]

    def __getattr__(self, name: str) -> Any:
        if name in _RESIZING:
            self.num_labels, self.vocab_size = unknown("int"), unknown("int")
        return Pretrained.__getattr__(self, name)

    @property
    def device(self) -> Any:
        return self._weight.device

    def get_input_embeddings(self) -> Any:
        if not (self._is_whole and self._is_of(_TEXT_TYPES)) or self._type in ("albert", "electra"):
            return part_of(self)
        return _Embeddings(self)

    def _is_of(self, kinds: Any) -> Any:
        return is_known(self._type) and self._type in kinds

    def _take(self, inputs: Any, named: Any) -> Any:
        found = [as_tensor(x) for x in (*inputs[:1], *[named.get(name) for name in _INPUTS])]
        first = next((x for x in found if surely(x, torch.Tensor)), None)
        if first is None or not self._is_whole:
            return first
        self._require_here(first)
        if self._is_of(_TEXT_TYPES) and not self._modules:
            if any(first is x for x in found[: len(inputs[:1]) + 1]):
                _require_ids(first)
            if self._is_of(("bert", "roberta")) and surely(types := named.get("token_type_ids"), torch.Tensor):
                self._require_here(types)
        return first

    def forward(self, *inputs: Any, **named: Any) -> Any:
        first = self._take(inputs, named)
        as_dict = dict.get(self.config, "return_dict") if is_known(self.config) else None
        as_dict = named.get("return_dict", as_dict) if is_known(named) else as_dict
        if not (self._is_whole and is_known(as_dict)):
            return self._somewhere_on_it()
        fields = self._fields(first, named)
        leading = tuple(fields.values())
        if not surely(labels := named.get("labels"), None):
            is_sure = surely(labels, torch.Tensor)
            fields["loss"] = self._weight.new_empty(unknown()) if is_sure else unknown()
            leading = (fields["loss"], *leading) if is_sure else ()
        elif len(inputs) > 3 or not is_known(named) or "start_positions" in named:
            # A loss may come first.
            leading = ()
        if as_dict is False:
            return (*leading, *many(self._somewhere_on_it())) if leading else self._somewhere_on_it()
        output = _Output(_other_entries(), **fields)
        if self._is_of(_TEXT_TYPES) and is_known(asked := named.get("output_hidden_states")) and asked:
            output["hidden_states"] = tuple(many(self._weight.new_empty(*_rows_and_length(first), self._width)))
        vars(output).update(_leading=leading, _rest=self._somewhere_on_it())
        return output

    def _fields(self, first: Any, named: Any) -> Any:
        """Those that come first in its output, after any loss."""
        kind, new, (rows, length) = self._kind, self._weight.new_empty, _rows_and_length(first)
        labels = unknown("int") if self._modules else self.num_labels
        if kind.endswith("ForImageClassification") and first is not None:
            return {"logits": new(len(first), labels)}
        if kind.endswith("SequenceClassification"):
            return {"logits": new(rows, labels)}
        is_base = kind.endswith("Model") and not kind.endswith("HeadModel")
        if self._modules or not self._is_of((*_TEXT_TYPES, *_OTHER_TYPES)):
            return {}
        if self._is_of(_OTHER_TYPES):
            return {"last_hidden_state": new(rows, unknown("int"), self._width)} if is_base else {}
        if kind.endswith("TokenClassification"):
            return {"logits": new(rows, length, labels)}
        if kind.endswith(("CausalLM", "MaskedLM", "LMHeadModel")):
            kept = length if is_known(named) and "logits_to_keep" not in named else unknown("int")
            return {"logits": new(rows, kept, self.vocab_size)}
        if kind.endswith("QuestionAnswering"):
            return {"start_logits": new(rows, length), "end_logits": new(rows, length)}
        if not is_base:
            return {}
        pooled = {"pooler_output": new(rows, self._width)} if self._pools else {}
        return {"last_hidden_state": new(rows, length, self._width), **pooled}

    def _somewhere_on_it(self) -> Any:
        return on_gpu() if is_known(self._weight.is_cuda) and self._weight.is_cuda else unknown()

    def generate(self, *inputs: Any, **named: Any) -> Any:
        first = self._take(inputs, named)
        gives_ids = is_known(named) and "return_dict_in_generate" not in named and "generation_config" not in named
        if gives_ids and first is not None and self._is_whole and self._is_of(_TEXT_TYPES):
            return self._weight.new_empty(unknown("int"), unknown("int"), dtype=torch.int64)
        return self._somewhere_on_it()

    def save_pretrained(self, *others: object, **settings: object) -> None:
        pass


def _rows_and_length(x: Any) -> Any:
    if x is None or not is_known(x.ndim) or x.ndim < 2:
        return unknown("int"), unknown("int")
    return len(x), x.shape[1] if x.ndim == 2 else unknown("int")


def _require_ids(x: Any) -> None:
    if is_known(is_floating := x.is_floating_point()) and is_floating:
        mismatch("dtype", "the model wants whole numbers as its tokens but {} holds floats", x, fix="pass them .long()")


class _Embeddings(Pretrained):
    """The table of a model's tokens, which moves with it."""

    _may_be_any_layer = True

    def __init__(self, model: Any) -> None:
        torch.nn.Module.__init__(self)
        self._weight, self.embedding_dim = model._weight, model._width

    def forward(self, x: Any = None, *others: object, **settings: object) -> Any:
        if not surely(x := as_tensor(x), torch.Tensor):
            return unknown()
        self._require_here(x)
        _require_ids(x)
        return self._weight.new_empty((*x.shape, self.embedding_dim))


class PreTrainedModel(torch.nn.Module):
    """The base of a program's own models."""

    def __init__(self, config: Any, *others: object, **settings: object) -> None:
        super().__init__()
        self.config = config
        # It moves as the module does, and so tells where that is.
        self.register_buffer("_marker", torch.empty(0))

    def __getattr__(self, name: str) -> Any:
        return part_of(self)

    @property
    def device(self) -> Any:
        return self._marker.device

    def post_init(self) -> None:
        pass

    init_weights = post_init

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *others: object, **settings: Any) -> Any:
        given = settings.get("config")
        is_ready = not surely(given, (str, None))
        parameters = parameters_of(cls, types.SimpleNamespace)
        if not (is_known(parameters) and is_known(settings)):
            return unknown()
        # The other settings are for the loading, or else for a config that it loads.
        names = [parameter.name for parameter in parameters[1:]]
        own = {name: x for name, x in settings.items() if name in names or ("**" in names and is_ready)}
        own.pop("config", None)
        model = cls(given if is_ready else _config_for(pretrained_model_name_or_path, settings), *others, **own)
        return model.eval() if _place(model, settings) else unknown()
