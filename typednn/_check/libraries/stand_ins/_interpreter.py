"""What a model cannot say in Python. The interpreter gives these functions their meaning."""

from typing import Any, Literal

Kind = Literal["any", "int", "float", "bool", "str"]
Setting = Literal["autocast", "default_device", "default_dtype", "backend"]


def unknown(kind: Kind = "any") -> Any:
    """A fresh unknown value. Calling it, or any of its attributes, changes nothing."""


def given(name: str, kind: Kind = "any") -> Any:
    """An input of the run that depends on no other, the same for the same name. As a device's name it is a GPU."""


def many(*items: object) -> Any:
    """A list of unknown length, made of such items."""


def is_known(value: object) -> Any:
    """Whether the value is not unknown, and for a container, whether its length is known."""


def script_arguments() -> Any:
    """The list of words after `--` on the command line."""


def collate(item: object) -> Any:
    """What torch's default collation makes of any number of such items."""


def leading(value: object, size: int) -> Any:
    """The value, with `size` as the first axis of each of its tensors."""


def forget(value: object) -> None:
    """Makes the value unknown, as if it had been handed to code that cannot be read."""


def same_device(first: object, second: object, fix: str) -> None:
    """Reports two tensors that are on different devices."""


def native(name: str, *arguments: object, **keywords: object) -> Any:
    """Really calls a function of `natives.py`. The result is unknown unless every argument is plain, known data."""


def on_cpu() -> Any:
    """An unknown structure whose tensors are on the CPU."""


def setting(name: Setting) -> Any:
    """The current value of one of torch's global settings."""


def swap(name: Setting, value: object) -> Any:
    """Changes a setting, and returns what it was.

    "autocast" is None when off, the element type when on for CUDA, and unknown when it may be on.
    """


def part_of(owner: object) -> Any:
    """Something unknown inside `owner`, which is no longer known to be in one place once that part has moved."""
