"""`unittest.mock.patch`, with which tests take the GPU away or replace a part of a model."""

import importlib
from typing import Any

from typednn._check.libraries.primitives import is_known, unknown, unreadable_call
from typednn._check.libraries.stand_ins.contextlib import ContextDecorator

MODULES = ("unittest.mock",)

call_other = None
_ABSENT = ()


class _Mock:
    def __init__(self, return_value: object) -> None:
        self.return_value = return_value

    def __call__(self, *arguments: object, **keywords: object) -> Any:
        return self.return_value if "side_effect" not in vars(self) else unknown()

    def __getattr__(self, name: str) -> Any:
        return unknown()


class _Patch(ContextDecorator):
    def __init__(self, owner: object, name: Any, new: Any, settings: Any) -> None:
        self._owner, self._name, self._is_mock = owner, name, new is _ABSENT
        is_plain = "side_effect" not in settings and "wraps" not in settings and "new_callable" not in settings
        self._new = _Mock(settings.get("return_value", unknown()) if is_plain else unknown()) if self._is_mock else new

    def __enter__(self) -> Any:
        self._old = getattr(self._owner, self._name, unknown())
        setattr(self._owner, self._name, self._new)
        return self._new

    def __exit__(self, *error: object) -> None:
        setattr(self._owner, self._name, self._old)

    start, stop = __enter__, __exit__


class _Patcher:
    def __call__(self, target: Any, new: Any = _ABSENT, **settings: Any) -> Any:
        if not is_known(target) or "." not in target:
            return unknown()
        top, *path, name = target.split(".")
        owner = importlib.import_module(top)
        for part in path:
            owner = getattr(owner, part)
        return _Patch(owner, name, new, settings)

    def object(self, target: Any, attribute: Any, new: Any = _ABSENT, **settings: Any) -> Any:
        return _Patch(target, attribute, new, settings)

    def __getattr__(self, name: str) -> Any:
        return unreadable_call


patch = _Patcher()
