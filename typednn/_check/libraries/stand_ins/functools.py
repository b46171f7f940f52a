"""`functools`."""

from typing import Any

from typednn._check.libraries.primitives import descriptor, first_annotation, is_known, is_users, key_for, unknown
from typednn._check.libraries.stand_ins.typing import final as total_ordering  # noqa: F401


class partial:
    _changeable = ()

    def __init__(self, func: Any, /, *args: object, **keywords: object) -> None:
        self.func, self.args, self.keywords = func, args, keywords

    def __call__(self, /, *args: object, **keywords: object) -> Any:
        return self.func(*self.args, *args, **{**self.keywords, **keywords})


def partialmethod(func: Any, /, *args: object, **keywords: object) -> Any:
    return lambda self, *more, **others: func(self, *args, *more, **{**keywords, **others})


def cached_property(func: object) -> Any:
    return descriptor("cached_property", func)


def update_wrapper(wrapper: Any, wrapped: Any, *others: object, **settings: object) -> Any:
    wrapper.__wrapped__, wrapper.__name__ = wrapped, getattr(wrapped, "__name__", unknown("str"))
    return wrapper


def wraps(wrapped: object, *others: object, **settings: object) -> Any:
    return lambda wrapper: update_wrapper(wrapper, wrapped)


def cache(function: Any, size: int | None = None) -> Any:
    results: Any = {}

    def cached(*arguments: object, **keywords: object) -> Any:
        key = key_for(arguments, keywords)
        result = results.pop(key) if key in results else function(*arguments, **keywords)
        results[key] = result
        if size is not None and len(results) > size:
            results.popitem(last=False)
        return result

    wrapper = update_wrapper(cached, function)
    wrapper.cache_clear = results.clear
    return wrapper


def lru_cache(maxsize: Any = 128, typed: bool = False) -> Any:
    if is_known(maxsize) and callable(maxsize):
        return cache(maxsize)
    return lambda function: cache(function, maxsize if is_known(maxsize) else None)


def _dispatcher(default: Any, position: int) -> Any:
    choices: list[tuple[Any, Any]] = []

    def register(cls: Any, function: Any = None) -> Any:
        if is_users(cls) and function is None:
            cls, function = first_annotation(cls, position), cls
        if function is None:
            return lambda function: register(cls, function)
        choices.append((cls, function))
        return function

    def dispatch(*arguments: Any, **keywords: object) -> Any:
        best, chosen = None, default
        for cls, function in choices:
            if isinstance(arguments[position], cls) and (best is None or issubclass(cls, best)):
                best, chosen = cls, function
        return chosen(*arguments, **keywords)

    wrapper = update_wrapper(dispatch, default)
    wrapper.register = register
    return wrapper


def singledispatch(func: object) -> Any:
    return _dispatcher(func, 0)


def singledispatchmethod(func: object) -> Any:
    return _dispatcher(func, 1) if is_users(func) else unknown()


def reduce(function: Any, iterable: Any, *initial: object) -> Any:
    items = list(iterable)
    result = initial[0] if initial else items[0]
    for item in items if initial else items[1:]:
        result = function(result, item)
    return result
