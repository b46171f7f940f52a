"""What to check for one function. It is worked out on the first call, when every name in its hints exists."""

import inspect
import re
import sys
from collections import abc
from collections.abc import Callable, Generator
from inspect import Parameter
from types import FrameType
from typing import Any, get_args, get_origin

import torch

from typednn._checked import instances
from typednn._checked.matchers import anything, each, matcher_for
from typednn._types.annotations import evaluated, type_parameters
from typednn._types.matching import Bound, BrokenHint, Matcher, settle

# Reading `self` from one of these would call it again.
_ATTRIBUTE_HOOKS = ("__getattr__", "__getattribute__", "__setattr__")
_STREAMS = (abc.Iterable, abc.Iterator, abc.Generator, abc.AsyncIterable, abc.AsyncIterator, abc.AsyncGenerator)


def local_names(function: Callable[..., Any], owner: type | None) -> dict[str, Any]:
    """The names in the function's hints that belong to the scopes around it, which will not last."""
    original = inspect.unwrap(function)
    scopes = []
    if owner is not None:
        members = {name: member for name, member in vars(owner).items() if not hasattr(type(member), "__get__")}
        scopes += [type_parameters(owner), {owner.__name__: owner}]
        scopes.append({name: member for name, member in members.items() if name not in inspect.get_annotations(owner)})
    enclosing = original.__qualname__.split(".")[:-1]
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_code.co_name in enclosing and frame.f_globals.get("__name__") == original.__module__:
            scopes += [{p.__name__: p for p in frame.f_locals.get("__type_params__", ())}, dict(frame.f_locals)]
        frame = frame.f_back
    words = set(re.findall(r"\w+", repr(function.__annotations__)))
    scopes.insert(0, type_parameters(original))
    return {name: value for scope in reversed(scopes) for name, value in scope.items() if name in words}


class Plan:
    """The checks of one function."""

    def __init__(self, function: Callable[..., Any], names: dict[str, Any]) -> None:
        self.function = function
        self.names = names
        self.signature = inspect.signature(function)
        self.name = function.__qualname__.rpartition("<locals>.")[2]
        self.owner_name = function.__qualname__.rpartition(".")[0]
        first = next(iter(self.signature.parameters.values()), None)
        self.is_method = (
            "." in self.name
            and function.__name__ not in _ATTRIBUTE_HOOKS
            and first is not None
            and first.kind in (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
            and (first.annotation is Parameter.empty or first.name in ("self", "cls"))
        )
        self.is_init = self.is_method and function.__name__ == "__init__"
        self.is_stream = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
        self.owners: dict[type, type | None] = {}
        self.readers: dict[type, instances.Readers] = {}
        self.hints: dict[str, Any] = {}
        # One for each parameter, and a last one for the result.
        self.matchers: list[Matcher] = []

    def prepare(self) -> list[Matcher]:
        result = self._hint(self.signature.return_annotation)
        original = inspect.unwrap(self.function)
        if self.is_stream:
            result = get_args(result)[0] if get_origin(result) in _STREAMS and get_args(result) else Any
        elif original is not self.function and get_origin(result) in _STREAMS:
            # A decorator such as `contextmanager` has changed what is returned.
            result = Any
        matchers = [*map(self._parameter_matcher, self.signature.parameters.values()), matcher_for(result)]
        self.matchers = matchers
        return matchers

    def _hint(self, annotation: Any) -> Any:
        if annotation is Parameter.empty:
            return Any
        # A dataclass's `__init__` is generated elsewhere, so its module is asked as well.
        module = getattr(sys.modules.get(self.function.__module__), "__dict__", {})
        own = getattr(inspect.unwrap(self.function), "__globals__", {})
        return evaluated(annotation, {**module, **own}, self.names)

    def _parameter_matcher(self, parameter: Parameter) -> Matcher:
        self.hints[parameter.name] = self._hint(parameter.annotation)
        match, default = matcher_for(self.hints[parameter.name]), parameter.default
        if match is anything:
            return match
        if parameter.kind is Parameter.VAR_POSITIONAL:
            return each(tuple, match)

        def match_keywords(values: Any, bound: Bound, where: str) -> None:
            for name, value in values.items():
                match(value, bound, f'"{name}"')

        def match_unless_placeholder(value: Any, bound: Bound, where: str) -> None:
            try:
                match(value, bound, where)
            except BrokenHint as mismatch:
                # A default of another class, such as None or a dataclass's factory, stands for "not given".
                if value is not default or mismatch.kind is not None:
                    raise

        if parameter.kind is Parameter.VAR_KEYWORD:
            return match_keywords
        return match if default is Parameter.empty else match_unless_placeholder

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Checks a call and makes it exactly as it was written. This is slower than a generated wrapper."""
        try:
            given = self.signature.bind_partial(*args, **kwargs).arguments
        except TypeError:
            given = None
        if given is None:
            return self.function(*args, **kwargs)
        matchers = (self.matchers or self.prepare())[:-1]
        bound = self.bind_self(args[0]) if self.is_method and args else {}
        try:
            for name, match in zip(self.signature.parameters, matchers, strict=True):
                if name in given:
                    match(given[name], bound, f'"{name}"')
            settle(bound)
        except BrokenHint as mismatch:
            self.refuse(mismatch, args, False)
        if self.is_init and args:
            self.remember(args[0], bound, given)
        return self.check_result(self.function(*args, **kwargs), bound, "the result")

    def bind_self(self, instance: Any) -> Bound:
        if (readers := self.readers.get(type(instance))) is not None:
            return instances.read_all(readers, instance, "self") | instances.remembered_names(instance)
        is_class = isinstance(instance, type)
        kind: Any = instance if is_class else type(instance)
        if kind not in self.owners:
            self.owners[kind] = next((cls for cls in kind.__mro__ if self._is_owner(cls)), None)
        if (owner := self.owners[kind]) is None:
            return {}
        if is_class or self.is_init:
            return instances.fixed_bindings(kind, owner)
        self.readers[kind] = instances.readers_of(kind, owner, matcher_for)
        return self.bind_self(instance)

    def _is_owner(self, cls: type) -> bool:
        return cls.__qualname__ == self.owner_name and cls.__module__ == self.function.__module__

    def remember(self, instance: object, bound: Bound, given: dict[str, Any]) -> None:
        if (owner := self.owners.get(type(instance))) is not None:
            hints = ((self.hints[name], value) for name, value in given.items())
            instances.remember(instance, owner, bound, instances.named_sizes(hints))

    def check_result(self, item: object, bound: Bound, where: str = "the yielded value") -> Any:
        # Yielded values need not agree with each other: a last batch is often shorter.
        own = dict(bound)
        try:
            self.matchers[-1](item, own, where)
            settle(own)
        except BrokenHint as mismatch:
            self.refuse(mismatch, item, True)
        return item

    def stream(self, items: Generator[Any, Any, Any], bound: Bound) -> Generator[Any, Any, Any]:
        """`yield from items`, with each item checked."""
        resume: Callable[[Any], Any] = items.send
        message = None
        try:
            while True:
                try:
                    item = resume(message)
                except StopIteration as stop:
                    return stop.value
                self.check_result(item, bound)
                try:
                    resume, message = items.send, (yield item)
                except GeneratorExit:
                    raise
                except BaseException as error:
                    resume, message = items.throw, error
        finally:
            items.close()

    def refuse(self, mismatch: BrokenHint, culprit: object, is_result: bool) -> None:
        """Raises the error for a mismatch, unless the values are only a tracer's stand-ins."""
        from beartype.roar import BeartypeCallHintParamViolation, BeartypeCallHintReturnViolation

        if _is_tracing() or culprit is NotImplemented:
            return
        message = f"{self.name}(): {mismatch}"
        if mismatch.kind is not None:
            raise mismatch.kind(message) from None
        violation = BeartypeCallHintReturnViolation if is_result else BeartypeCallHintParamViolation
        raise violation(message, (culprit,)) from None


def _is_tracing() -> bool:
    """Whether `torch.fx` is tracing in this thread."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code is not inspect.unwrap(torch.fx.Tracer.trace).__code__:
        frame = frame.f_back
    return frame is not None
