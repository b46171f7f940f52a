"""tqdm."""

from typing import Any

from typednn._check.libraries.primitives import unknown

IS_NEVER_THE_PROJECTS = True


class tqdm:
    def __init__(self, iterable: Any = None, *about: object, **settings: object) -> None:
        self.iterable = iterable

    def __iter__(self) -> Any:
        return iter(self.iterable)

    def __len__(self) -> int:
        return len(self.iterable)

    def __enter__(self) -> Any:
        return self

    def __getattr__(self, name: str) -> Any:
        return unknown()

    def __exit__(self, *error: object) -> None:
        pass


tqdm_notebook = tqdm


def trange(*bounds: int, **settings: object) -> tqdm:
    return tqdm(range(*bounds))
