"""The functions of `typing`."""

from typing import Any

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
