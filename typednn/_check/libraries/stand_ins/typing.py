"""`typing`. A union is a tuple, as `isinstance` takes it."""

from typing import Any

from typednn._check.libraries.primitives import surely

MODULES = ("typing", "typing_extensions")

TYPE_CHECKING = False
OrderedDict = dict


def cast(typ: object, val: Any) -> Any:
    return val


def final(decorated: Any) -> Any:
    return decorated


override = overload = no_type_check = runtime_checkable = final


def deprecated(*about: object, **settings: object) -> Any:
    return final


class TypeVar:
    def __init__(self, name: str, *others: object, **settings: object) -> None:
        self.__name__ = name


class TypeVarTuple(TypeVar):
    def __iter__(self) -> Any:
        return iter([self])


class Literal:
    def __init__(self, values: Any) -> None:
        self.__args__ = values if surely(values, tuple) else (values,)

    def __class_getitem__(cls, values: object) -> Any:
        return cls(values)


class Union:
    def __class_getitem__(cls, options: object) -> Any:
        return options


class Optional:
    def __class_getitem__(cls, option: object) -> Any:
        return option, None


class Annotated:
    def __class_getitem__(cls, parts: Any) -> Any:
        return parts[0]


Unpack = Union
