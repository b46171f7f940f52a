"""`LightningCLI`, for a command, a file of settings, and the options of the model and the data module."""

from typing import Any

from typednn._check.libraries.primitives import forget, is_known, is_users, surely, unknown
from typednn._check.libraries.stand_ins import jsonargparse, lightning
from typednn._check.libraries.stand_ins.command_lines import words_of

MODULES = ("lightning.pytorch.cli", "pytorch_lightning.cli")

call_other = None
_OTHER_SOURCES = ("parser_kwargs", "subclass_mode_model", "subclass_mode_data")


class LightningCLI:
    def __init__(
        self,
        model_class: Any = None,
        datamodule_class: Any = None,
        *others: object,
        args: Any = None,
        run: Any = True,
        **settings: Any,
    ) -> None:
        words = words_of(args) if surely(args, (list, None)) else unknown()
        # A subclass may link options to each other.
        is_plain = not is_users(self) and not others and not any(name in settings for name in _OTHER_SOURCES)
        if not (is_plain and is_known(words) and is_known(run)):
            forget(self)
            return
        command, words = (words[0], words[1:]) if run and words else ("fit", words)
        parser = jsonargparse.ArgumentParser()
        parser.add_argument("--config", action="config")
        for name, cls in (("model", model_class), ("data", datamodule_class)):
            if surely(cls, None):
                parser.add_argument(f"--{name}", type=object)
            else:
                parser.add_class_arguments(cls, name)
        made = parser.instantiate(parser.parse_args(words))
        self.model, self.datamodule = [jsonargparse.by_path(x, is_object=True) for x in (made.model, made.data)]
        # The trainer's options are not read.
        is_default = not words and "trainer_defaults" not in settings
        self.trainer = lightning.Trainer(precision=None if is_default else unknown(), max_steps=unknown())
        if run and command in ("fit", "validate", "test", "predict"):
            getattr(self.trainer, command)(self.model, datamodule=self.datamodule)

    def __getattr__(self, name: str) -> Any:
        return unknown()
