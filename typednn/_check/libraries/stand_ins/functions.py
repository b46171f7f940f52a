"""`functools`, `operator`, and the functions of `typing`."""

from typing import Any

TYPE_CHECKING = False


class partial:
    def __init__(self, func: Any, /, *args: object, **keywords: object) -> None:
        self.func, self.args, self.keywords = func, args, keywords

    def __call__(self, /, *args: object, **keywords: object) -> Any:
        return self.func(*self.args, *args, **{**self.keywords, **keywords})


def partialmethod(func: Any, /, *args: object, **keywords: object) -> Any:
    return lambda self, *more, **others: func(self, *args, *more, **{**keywords, **others})


def update_wrapper(wrapper: Any, *about: object, **keywords: object) -> Any:
    return wrapper


cache = total_ordering = final = override = overload = no_type_check = runtime_checkable = update_wrapper


def wraps(*about: object, **keywords: object) -> Any:
    return update_wrapper


deprecated = wraps


def lru_cache(maxsize: Any = None, typed: bool = False) -> Any:
    return maxsize if callable(maxsize) else update_wrapper


def reduce(function: Any, iterable: Any, *initial: object) -> Any:
    items = list(iterable)
    result = initial[0] if initial else items[0]
    for item in items if initial else items[1:]:
        result = function(result, item)
    return result


def cast(typ: object, val: Any) -> Any:
    return val


def add(left: Any, right: Any) -> Any:
    return left + right


def mul(left: Any, right: Any) -> Any:
    return left * right


def itemgetter(*keys: object) -> Any:
    return lambda held: held[keys[0]] if len(keys) == 1 else tuple(held[key] for key in keys)
