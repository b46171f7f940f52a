"""Hugging Face's models, tokenizers and `Trainer`. Sizes come from a model's config, where that is at hand."""

import dataclasses
from typing import Any

import torch

from typednn._check.libraries.primitives import (
    as_tensor,
    forget,
    harmless_call,
    host_data,
    is_known,
    many,
    model_settings,
    on_gpu,
    one_of,
    stacked,
    surely,
    unknown,
    unreadable_call,
)
from typednn._check.libraries.stand_ins import frameworks
from typednn._check.libraries.stand_ins.torchvision_models import Pretrained
from typednn._check.libraries.stand_ins.transformers_hf_argparser import HfArgumentParser as HfArgumentParser

# The first of these that a model is given goes straight into its first layer.
_INPUTS = ("input_ids", "inputs_embeds", "pixel_values", "input_values", "input_features", "inputs")
# These give one vector of the config's width for each token.
_PLAIN_TYPES = (
    *("albert", "bert", "camembert", "deberta", "deberta-v2", "distilbert", "electra", "gemma", "gpt2", "gpt_neox"),
    *("llama", "mistral", "modernbert", "mpnet", "qwen2", "qwen3", "roberta", "xlm-roberta"),
)
# Through these a program may change the size of the last layer.
_RESIZING = ("resize_token_embeddings", "set_output_embeddings", "lm_head", "cls", "classifier", "score")
_BASE_SIZED = ("bert", "distilbert", "gpt2", "roberta")
_PADDING_COLLATORS = (
    *("DataCollatorWithPadding", "DataCollatorForLanguageModeling"),
    *("DataCollatorForTokenClassification", "DataCollatorForSeq2Seq"),
)
_PLACING = ("device_map", "quantization_config", "load_in_8bit", "load_in_4bit", "tp_plan")


def call_other(name: str, /, *arguments: Any, **keywords: Any) -> Any:
    """The library names each of its thousands of classes after what it is."""
    path, _, last = name.rpartition(".")
    is_loaded = last in ("from_pretrained", "from_config")
    kind = path.rpartition(".")[2] if is_loaded else last
    first = arguments[0] if is_known(arguments) and arguments else keywords.get("pretrained_model_name_or_path")
    if not kind[:1].isupper():
        return unreadable_call(*arguments, **keywords)
    if "Tokenizer" in kind:
        return _Tokenizer()
    if kind.endswith(("Processor", "FeatureExtractor")) and is_loaded:
        return _Processor()
    if kind in _PADDING_COLLATORS:
        return _padded if is_known(keywords) and keywords.get("return_tensors", "pt") == "pt" else unknown()
    if kind.endswith("Config"):
        return _config(first if is_loaded else None, kind, keywords)
    if ".modeling_outputs." in name:
        return _Output(keywords)
    if kind.endswith("Model") or kind.startswith("AutoModel") or _is_for_a_task(kind):
        config = keywords.get("config", first)
        return _Model(
            kind, config if surely(config, frameworks.Attributes) else _config(config, "", keywords), keywords
        )
    return harmless_call(name, *arguments, **keywords)


def _is_for_a_task(kind: str) -> bool:
    return kind.endswith(("Classification", "CausalLM", "MaskedLM", "QuestionAnswering", "ConditionalGeneration"))


def _config(source: Any, kind: str, changes: Any) -> Any:
    saved = model_settings(source)
    config = frameworks.Attributes(saved or {})
    if saved is None and surely(source, None):
        config["model_type"] = kind.removesuffix("Config").lower()
        if config["model_type"] in _BASE_SIZED and not any(name in changes for name in ("n_embd", "dim")):
            config["hidden_size"] = 768
    config.update(changes)
    if is_known(changes) and "id2label" in changes:
        config["num_labels"] = len(changes["id2label"])
    for name in ("n_embd", "dim"):
        if is_known(config) and name in config and "hidden_size" not in config:
            config["hidden_size"] = config[name]
    return config


def _type_in(kind: str) -> Any:
    name = kind.removesuffix("Model").removesuffix("LMHead").partition("For")[0].lower()
    return name if name in _PLAIN_TYPES else unknown("str")


def _other_entries() -> Any:
    return dict(many((unknown("str"), unknown())))


class _Output(frameworks.Attributes):
    """Which of its fields are there, and so their places, depends on the model."""

    def __getitem__(self, key: Any) -> Any:
        found = dict.get(self, key) if is_known(key) and surely(key, str) else None
        if surely(found, tuple) or (is_known(found) and found is not None):
            return found
        return vars(self)["_rest"][key] if "_rest" in vars(self) else unknown()


class _Model(Pretrained):
    def __init__(self, kind: str, config: Any, settings: Any) -> None:
        is_placed = not is_known(settings) or any(not surely(settings.get(name), None) for name in _PLACING)
        super().__init__()
        self._weight.data = self._weight.to(dtype=unknown("dtype"))
        if is_placed:
            # Its parts may be anywhere, and hooks then move its input.
            forget(self)
        self._kind, self._is_placed, self.config = kind, is_placed, config
        if surely(config, frameworks.Attributes) and is_known(config):
            # A class such as `BertModel` tells the type of a model whose config is not at hand.
            config.setdefault("model_type", _type_in(kind))
            config.setdefault("hidden_size", unknown("int"))
        self._type, self._width = config["model_type"], config["hidden_size"]
        self.num_labels, self.vocab_size = config["num_labels"], config["vocab_size"]

    def __getattr__(self, name: str) -> Any:
        if name in _RESIZING:
            self.num_labels, self.vocab_size = unknown("int"), unknown("int")
        return Pretrained.__getattr__(self, name)

    @property
    def device(self) -> Any:
        return self._weight.device

    def _take(self, inputs: Any, named: Any) -> Any:
        found = [as_tensor(x) for x in (*inputs[:1], *[named.get(name) for name in _INPUTS])]
        first = next((x for x in found if surely(x, torch.Tensor)), None)
        if first is not None and not self._is_placed:
            self._require_here(first)
        return first

    def forward(self, *inputs: Any, **named: Any) -> Any:
        first, weight = self._take(inputs, named), self._weight
        if self._is_placed or (is_known(named) and "return_dict" in named):
            return self._somewhere_on_it()
        output = _Output(_other_entries())
        if not surely(named.get("labels"), None):
            output["loss"] = weight.new_empty(unknown()) if surely(named["labels"], torch.Tensor) else unknown()
        is_tokens = first is not None and is_known(first.ndim) and first.ndim == 2
        rows, length = first.shape if is_tokens else (unknown("int"), unknown("int"))
        is_plain = is_tokens and is_known(self._type) and self._type in _PLAIN_TYPES and not self._modules
        labels = unknown("int") if self._modules else self.num_labels
        if self._kind.endswith("ForImageClassification") and first is not None:
            output["logits"] = weight.new_empty(len(first), labels)
        elif self._kind.endswith("SequenceClassification"):
            output["logits"] = weight.new_empty(rows, labels)
        elif is_plain and self._kind.endswith("TokenClassification"):
            output["logits"] = weight.new_empty(rows, length, labels)
        elif is_plain and self._kind.endswith(("CausalLM", "MaskedLM", "LMHeadModel")):
            kept = length if is_known(named) and "logits_to_keep" not in named else unknown("int")
            output["logits"] = weight.new_empty(rows, kept, self.vocab_size)
        elif is_plain and self._kind.endswith("QuestionAnswering"):
            output["start_logits"] = output["end_logits"] = weight.new_empty(rows, length)
        elif is_plain and self._kind.endswith("Model") and not self._kind.endswith("HeadModel"):
            output["last_hidden_state"] = weight.new_empty(rows, length, self._width)
            output["pooler_output"] = weight.new_empty(rows, self._width)
        if is_plain and is_known(asked := named.get("output_hidden_states")) and asked:
            output["hidden_states"] = tuple(many(weight.new_empty(rows, length, self._width)))
        vars(output)["_rest"] = self._somewhere_on_it()
        return output

    def _somewhere_on_it(self) -> Any:
        return on_gpu() if is_known(self._weight.is_cuda) and self._weight.is_cuda else unknown()

    def generate(self, *inputs: Any, **named: Any) -> Any:
        first = self._take(inputs, named)
        gives_ids = is_known(named) and not any(
            name in named for name in ("return_dict_in_generate", "generation_config")
        )
        if (
            gives_ids
            and first is not None
            and not self._is_placed
            and is_known(self._type)
            and self._type in _PLAIN_TYPES
        ):
            return self._weight.new_empty(unknown("int"), unknown("int"), dtype=torch.int64)
        return self._somewhere_on_it()

    def save_pretrained(self, *others: object, **settings: object) -> None:
        pass


class _Encoding(frameworks.Attributes):
    def to(self, device: Any, **settings: object) -> Any:
        """It changes in place."""
        self.update({name: x.to(device) if surely(x, torch.Tensor) else unknown() for name, x in self.items()})
        return self


def _gives_tensors(settings: Any) -> Any:
    return is_known(kind := settings.get("return_tensors")) and kind == "pt"


class _Tokenizer:
    def __getattr__(self, name: str) -> Any:
        return unknown()

    def __len__(self) -> Any:
        return unknown("int")

    def __call__(self, text: Any = None, *others: object, **settings: Any) -> Any:
        if not _gives_tensors(settings):
            return host_data()
        rows = 1 if surely(text, str) else len(text) if surely(text, list) else unknown("int")
        if settings.get("return_overflowing_tokens") is not None or "is_split_into_words" in settings:
            rows = unknown("int")
        fills = is_known(padding := settings.get("padding")) and padding == "max_length"
        is_fixed = fills and surely(settings.get("truncation"), bool) and is_known(settings.get("truncation"))
        length = settings.get("max_length") if is_fixed and settings["truncation"] else None
        return _tokens(rows, length if surely(length, int) else unknown("int"))

    def encode_plus(self, *texts: object, **settings: object) -> Any:
        return self(*texts, **settings) if surely(texts[0] if texts else None, str) else self.pad(None, **settings)

    def pad(self, encoded_inputs: object, *others: object, **settings: Any) -> Any:
        if not _gives_tensors(settings):
            return host_data()
        return _tokens(unknown())

    batch_encode_plus = pad

    def encode(self, *texts: object, **settings: Any) -> Any:
        if is_known(settings) and "return_tensors" not in settings and texts and surely(texts[0], str):
            return many(unknown("int"))
        return _tokens(1, unknown("int"))["input_ids"] if _gives_tensors(settings) else host_data()


def _tokens(*sizes: Any) -> Any:
    ids = torch.empty(*sizes, dtype=torch.int64)
    return _Encoding(_other_entries(), input_ids=ids, attention_mask=ids.clone())


def _padded(features: Any) -> Any:
    return _tokens(len(features), unknown("int"))


class _Processor:
    def __getattr__(self, name: str) -> Any:
        return unknown()

    def __call__(self, *inputs: object, **settings: Any) -> Any:
        images = settings.get("images")
        if not _gives_tensors(settings) or surely(images, (torch.Tensor, None)) or "device" in settings:
            return unknown()
        return _Encoding(_other_entries(), pixel_values=torch.empty(unknown(), dtype=unknown("dtype")))


def default_data_collator(features: Any, return_tensors: str = "pt") -> Any:
    item = one_of(features)
    if not surely(item, dict):
        return unknown()
    return {
        "labels" if is_known(name) and name in ("label", "label_ids") else name: _stacked(value)
        for name, value in item.items()
    }


def _stacked(value: Any) -> Any:
    return stacked(value if surely(value, (torch.Tensor, int)) else unknown(), unknown("int"))


def _device_of(args: Any) -> Any:
    return torch.device("cpu" if any(is_known(flag) and flag for flag in (args.use_cpu, args.no_cuda)) else "cuda")


@dataclasses.dataclass
class TrainingArguments:
    """Its other fields are unknown."""

    output_dir: str = dataclasses.field(default_factory=lambda: unknown("str"))
    per_device_train_batch_size: int = 8
    per_device_eval_batch_size: int = 8
    fp16: bool = False
    bf16: bool = False
    use_cpu: bool = False
    no_cuda: bool = False

    # A script that is checked without its arguments may be meant for any precision.
    _usually_given = ("fp16", "bf16")

    def __post_init__(self) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return unknown()

    @property
    def device(self) -> Any:
        return _device_of(self)


Seq2SeqTrainingArguments = TrainingArguments


class Trainer:
    def __init__(
        self,
        model: Any = None,
        args: Any = None,
        data_collator: Any = None,
        train_dataset: Any = None,
        eval_dataset: Any = None,
        *others: object,
        **settings: Any,
    ) -> None:
        self.args = TrainingArguments() if surely(args, None) else args
        self.model = settings["model_init"]() if surely(model, None) and "model_init" in settings else model
        self.train_dataset, self.eval_dataset = train_dataset, eval_dataset
        pads = others or any(name in settings for name in ("tokenizer", "processing_class"))
        self.data_collator = (
            (unknown() if pads else default_data_collator) if surely(data_collator, None) else data_collator
        )
        self._device = _device_of(self.args)
        flags = self.args.fp16, self.args.bf16
        name = ("fp16" if flags[0] else "bf16" if flags[1] else "no") if all(map(is_known, flags)) else unknown()
        self._precision = frameworks.Precision(name, self._device)
        self.model.to(self._device)

    def __getattr__(self, name: str) -> Any:
        return unknown()

    def train(self, *others: object, **settings: object) -> Any:
        if surely(self.model, torch.nn.Module):
            self._precision.wrap(self.model)
            for inputs in self.get_train_dataloader():
                self.training_step(self.model, frameworks.moved(inputs, self._device))
        return unknown()

    def evaluate(self, eval_dataset: Any = None, *others: object, **settings: object) -> Any:
        if surely(self.model, torch.nn.Module):
            self._precision.wrap(self.model.eval())
            for inputs in self._loader(self.eval_dataset if surely(eval_dataset, None) else eval_dataset):
                with torch.no_grad():
                    self.prediction_step(self.model, inputs, False)
        return unknown()

    def _loader(self, dataset: Any) -> Any:
        source = dataset if is_known(dataset) and not surely(dataset, (dict, None)) else unknown()
        return torch.utils.data.DataLoader(source, unknown("int"), collate_fn=self.data_collator)

    def get_train_dataloader(self) -> Any:
        return self._loader(self.train_dataset)

    def _prepare_inputs(self, inputs: Any) -> Any:
        return frameworks.moved(inputs, self._device)

    def training_step(self, model: Any, inputs: Any, *others: object, **settings: object) -> Any:
        return self.compute_loss(model.train(), self._prepare_inputs(inputs))

    def prediction_step(self, model: Any, inputs: Any, *others: object, **settings: object) -> Any:
        model(**self._prepare_inputs(inputs))
        return unknown()

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: Any = False, *others: object, **settings: object
    ) -> Any:
        outputs = model(**inputs)
        return (unknown(), outputs) if return_outputs else unknown()


Seq2SeqTrainer = Trainer
