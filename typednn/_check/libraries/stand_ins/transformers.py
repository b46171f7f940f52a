"""Hugging Face's tokenizers and `Trainer`, and which of its names are models."""

import dataclasses
from typing import Any

import torch

from typednn._check.libraries.primitives import (
    harmless_call,
    host_data,
    is_known,
    many,
    one_of,
    stacked,
    surely,
    unknown,
    unreadable_call,
)
from typednn._check.libraries.stand_ins import frameworks
from typednn._check.libraries.stand_ins.transformers_hf_argparser import HfArgumentParser as HfArgumentParser
from typednn._check.libraries.stand_ins.transformers_models import PreTrainedModel as PreTrainedModel
from typednn._check.libraries.stand_ins.transformers_models import _config, _Model, _other_entries, _Output

BertPreTrainedModel = RobertaPreTrainedModel = DistilBertPreTrainedModel = AlbertPreTrainedModel = PreTrainedModel
ElectraPreTrainedModel = DebertaV2PreTrainedModel = GPT2PreTrainedModel = LlamaPreTrainedModel = PreTrainedModel

# The program is never being exported.
_TRACING = ("is_torch_fx_proxy", "is_torchdynamo_compiling", "is_torchdynamo_exporting", "is_tracing")
_PADDING_COLLATORS = (
    *("DataCollatorWithPadding", "DataCollatorForLanguageModeling"),
    *("DataCollatorForTokenClassification", "DataCollatorForSeq2Seq"),
)


def call_other(name: str, /, *arguments: Any, **keywords: Any) -> Any:
    """The library names each of its thousands of classes after what it is."""
    path, _, last = name.rpartition(".")
    is_loaded = last in ("from_pretrained", "from_config")
    kind = path.rpartition(".")[2] if is_loaded else last
    first = arguments[0] if is_known(arguments) and arguments else keywords.get("pretrained_model_name_or_path")
    if last in _TRACING:
        return False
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
        return _Model(kind, first, keywords)
    return harmless_call(name, *arguments, **keywords)


def _is_for_a_task(kind: str) -> bool:
    return kind.endswith(("Classification", "CausalLM", "MaskedLM", "QuestionAnswering", "ConditionalGeneration"))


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
