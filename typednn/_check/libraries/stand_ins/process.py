"""`os`, `sys` and `random`: what differs from one run to the next."""

from typing import Any

from typednn._check.libraries.stand_ins._interpreter import given, is_known, many, script_arguments, unknown

argv = [unknown("str"), *script_arguments()] if script_arguments() else many(unknown("str"))


def exit(status: object = None) -> None:
    raise SystemExit


class _Environment:
    def __init__(self) -> None:
        self._written: dict[str, str] = {}

    def __contains__(self, name: str) -> Any:
        return name in self._written or given(f"${name} is set", "bool") if is_known(name) else unknown("bool")

    def __getitem__(self, name: str) -> Any:
        return self._written.get(name, given(f"${name}", "str")) if is_known(name) else unknown("str")

    def __setitem__(self, name: str, value: str) -> None:
        self._written[name] = value

    def __getattr__(self, name: str) -> Any:
        return unknown()

    def get(self, key: str, default: object = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401


environ = _Environment()
getenv = environ.get


def join(*parts: Any) -> Any:
    return "/".join(parts) if all(is_known(part) and isinstance(part, str) for part in parts) else unknown("str")


def exists(path: Any) -> Any:
    return given(f"{path} exists", "bool") if is_known(path) and isinstance(path, str) else unknown("bool")


isfile = isdir = exists


def random(*bounds: object) -> Any:
    return unknown("float")


uniform = gauss = random


def randint(*bounds: object) -> Any:
    return unknown("int")


randrange = randint


def choice(items: Any) -> Any:
    return items[unknown("int")]


def sample(population: Any, k: object) -> Any:
    return many(choice(population))
