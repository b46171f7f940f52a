"""`contextlib`, apart from `contextmanager`, which needs the interpreter."""

from typing import Any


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


closing = nullcontext


class suppress:
    def __init__(self, *kinds: type) -> None:
        self.kinds = kinds

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: Any, *error: object) -> bool:
        return kind is not None and issubclass(kind, self.kinds)


class ContextDecorator:
    def __call__(self: Any, function: Any) -> Any:
        def within(*arguments: object, **keywords: object) -> Any:
            with self:
                return function(*arguments, **keywords)

        return within


class ExitStack(AbstractContextManager):
    def __init__(self) -> None:
        self._exits: list[Any] = []

    def enter_context(self, manager: Any) -> Any:
        self._exits.append(lambda: manager.__exit__(None, None, None))
        return manager.__enter__()

    def callback(self, function: Any, *arguments: object, **keywords: object) -> None:
        self._exits.append(lambda: function(*arguments, **keywords))

    def close(self, *error: object) -> None:
        while self._exits:
            self._exits.pop()()

    __exit__ = close
