"""`contextlib`."""

from typing import Any

import torch

from typednn._check.libraries.primitives import descriptor, is_known, surely, swap, unknown


def contextmanager(func: object) -> Any:
    return descriptor("contextmanager", func)


asynccontextmanager = contextmanager


def _decorating(manager: Any, function: Any) -> Any:
    def within(*arguments: object, **keywords: object) -> Any:
        with manager:
            return function(*arguments, **keywords)

    return within


class AbstractContextManager:
    def __enter__(self) -> Any:
        return self

    def __exit__(self, *error: object) -> None:
        pass


class nullcontext(AbstractContextManager):
    def __init__(self, enter_result: object = None) -> None:
        self.enter_result = enter_result

    def __enter__(self) -> Any:
        return self.enter_result


class closing(nullcontext):
    def __exit__(self: Any, *error: object) -> None:
        self.enter_result.close()


class suppress:
    def __init__(self, *kinds: type) -> None:
        self.kinds = kinds

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: Any, *error: object) -> bool:
        return kind is not None and issubclass(kind, self.kinds)


class ContextDecorator:
    def __call__(self: Any, function: Any) -> Any:
        return _decorating(self, function)


class ExitStack(AbstractContextManager):
    def __init__(self) -> None:
        self._exits: list[Any] = []

    def enter_context(self, cm: Any) -> Any:
        if surely(cm, torch.device):
            self.callback(swap, "default_device", swap("default_device", cm))
            return cm
        if not is_known(cm):
            self.callback(swap, "autocast", swap("autocast", unknown()))
        self.push(cm)
        return cm.__enter__()

    def push(self, exit: Any) -> Any:
        self.callback(getattr(exit, "__exit__", exit), None, None, None)
        return exit

    def callback(self, callback: Any, /, *arguments: object, **keywords: object) -> Any:
        self._exits.append(lambda: callback(*arguments, **keywords))
        return callback

    def pop_all(self) -> Any:
        other = ExitStack()
        other._exits, self._exits = self._exits, []
        return other

    def close(self, *error: object) -> None:
        exits, self._exits = self._exits, []
        for leave in reversed(exits):
            leave()

    __exit__ = close
