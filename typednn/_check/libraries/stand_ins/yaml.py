"""PyYAML. Whichever of its loaders a program names, the safe one reads the file, and other tags are unknown."""

from typing import Any

from typednn._check.libraries.primitives import input_call, is_known, is_users, many, surely
from typednn._check.libraries.stand_ins.open_files import loaded

call_other = input_call


class SafeLoader:
    @classmethod
    def add_constructor(cls, *about: object) -> None:
        pass

    add_multi_constructor = add_implicit_resolver = add_constructor


Loader = FullLoader = UnsafeLoader = CLoader = CSafeLoader = CFullLoader = CUnsafeLoader = SafeLoader


def load(stream: object, Loader: Any = SafeLoader) -> Any:
    if is_known(Loader) and surely(Loader, type) and issubclass(Loader, SafeLoader):
        # A subclass may build its mappings in a way of its own.
        if not is_users(getattr(Loader, "construct_mapping", None)):
            return loaded(stream, "yaml")
    return input_call("yaml.load", stream)


def load_all(stream: object, Loader: Any = SafeLoader) -> Any:
    """A file of several documents is unknown."""
    document = load(stream, Loader)
    return iter([document] if is_known(document) else many(document))


safe_load = full_load = unsafe_load = load
safe_load_all = load_all
