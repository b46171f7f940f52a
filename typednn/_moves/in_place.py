"""What an in-place move adds to torch's: pins hold, and members that torch does not know of follow."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import cached_property, partial
from itertools import chain
from typing import Any, TypeAlias

import torch

from typednn._devices import Device, as_device
from typednn._moves.copying import Copier
from typednn._moves.placement import (
    LAST_DEVICE,
    PINNED,
    Place,
    device_of,
    first_tensor,
    followed,
    is_pinned,
    is_stored_device,
    names_device,
    no_data_error,
    own_tensors,
)
from typednn._moves.references import IMMUTABLE, Leads, contents, has_own_move, reachable, referents

Convert: TypeAlias = Callable[[torch.Tensor], torch.Tensor]
Apply: TypeAlias = Callable[[Convert, bool], object]

_PROBE = torch.float32
# The device that a module was leaving when its move failed.
_LEAVING = "_typednn_leaving"
_NOT_MEMBERS = frozenset({*vars(torch.nn.Module()), LAST_DEVICE, _LEAVING})
# torch calls `_apply` in the same way on the module asked to move and on its members, so the asking is noted.
_asked: ContextVar[torch.nn.Module | None] = ContextVar("asked", default=None)
# The modules whose move is under way, outermost first.
_under_way: ContextVar[tuple[torch.nn.Module, ...]] = ContextVar("under_way", default=())


def asking(module: torch.nn.Module, move: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls a method that moves `module` itself, which a pin does not prevent."""
    token = _asked.set(module)
    try:
        return move(*args, **kwargs)
    finally:
        _asked.reset(token)


def move_stock_module(module: torch.nn.Module, method: str, /, *args: Any, **kwargs: Any) -> Any:
    """Stands in for `to` and its kin on a pinned stock module. Pickles name it."""
    return asking(module, getattr(type(module), method), module, *args, **kwargs)


def apply_to_stock_module(module: torch.nn.Module, convert: Convert, recurse: bool = True) -> torch.nn.Module:
    """Stands in for `_apply` on a stock module that is pinned or has a pinned tensor. Pickles name it."""
    _apply_around_pins(module, _as_seen_by(module, convert), recurse, partial(type(module)._apply, module))
    return module


def apply_to_members(module: torch.nn.Module, convert: Convert, recurse: bool, apply: Apply) -> None:
    """Runs torch's `apply` on a typednn module, then brings the rest of the module along."""
    convert = _as_seen_by(module, convert)
    source = device_of(module)
    plain = {
        name: value for name, value in vars(module).items() if name not in _NOT_MEMBERS and type(value) not in IMMUTABLE
    }
    holds_tensor = any(issubclass(type(value), torch.Tensor) for value in reachable(plain.values(), contents, {}))
    before = _registered(module) if holds_tensor else {}
    # The first tensor may be on the target already, and the rest of the module not.
    homes = [source, vars(module).get(_LEAVING), *(_devices_of_weights(module) if plain else ())]
    homes = list(dict.fromkeys(filter(None, homes)))
    try:
        _apply_around_pins(module, convert, recurse, apply)
        tensor = first_tensor(module) if recurse else None
        target = as_device(_probe(convert, source).device if tensor is None else tensor.device)
        if plain and (not names_device(source, target) or _sends_everything_to(convert, target)):
            follower = _Follower(module, homes, target, convert)
            after = _registered(module) if before else {}
            for name in before.keys() & after.keys():
                follower.note(before[name], after[name])
            follower.follow(plain)
    except BaseException:
        if plain:
            vars(module).setdefault(_LEAVING, source)
        raise
    if not names_device(vars(module).get(LAST_DEVICE), target):
        vars(module)[LAST_DEVICE] = target
    if _LEAVING in vars(module) and _sends_everything_to(convert, target):
        del vars(module)[_LEAVING]


class _Follower(Copier):
    """Moves what a module holds in plain attributes, so that its new static type is true.

    Others may hold those things too. So containers are rebuilt, and a layer that would lose values is copied.
    """

    def __init__(self, owner: torch.nn.Module, homes: list[Device], target: Device, convert: Convert) -> None:
        dtype = _probe(convert, homes[0]).dtype
        super().__init__(target, None if dtype is _PROBE else dtype)
        self.owner, self.target = owner, target
        # The devices that are being left.
        self._homes = [home for home in homes if not names_device(home, target)]
        self._allocates = _allocates(convert)
        self._loses_values = target.type == "meta" or dtype is not _PROBE
        self._owners = (*_under_way.get(), owner)
        self._holds_owner = Leads(self._is_owner)
        self._changes = Leads(self._is_replaced, self._own_contents)

    def follow(self, plain: dict[str, Any]) -> None:
        self._homes = self._homes or self._devices_astray(plain)
        if not self._homes:
            return
        token = _under_way.set(self._owners)
        try:
            layers = list(filter(self._is_plain_layer, reachable(plain.values(), self._own_contents, {})))
            for layer in () if self._loses_values else layers:
                layer._apply(self._tensor)
            if self._loses_values and layers:
                for member in chain(self.owner.modules(), self._owners, self.owner.parameters()):
                    self.note(member, member)
            with self.completing():
                moved = {name: self.member(value, Place(True, (), shares=True), name) for name, value in plain.items()}
            vars(self.owner).update(moved)
        finally:
            _under_way.reset(token)

    def keeps(self, value: object) -> bool:
        return not self._changes(value)

    def stored_device(self, value: str | torch.device, place: Place) -> object:
        if not place.shares:
            return super().stored_device(value, place)
        return followed(value, next((home for home in self._homes if names_device(value, home)), None), self.target)

    def movable(self, value: Any, place: Place) -> Any:
        if place.shares and isinstance(value, torch.Tensor):
            moved = self.note(value, self._loose_tensor(value))
            if value.requires_grad and value.is_leaf:
                self.watch(f"a weight in a plain attribute of {type(self.owner).__name__}", [value])
            return moved
        return super().movable(value, place)

    def _devices_astray(self, plain: dict[str, Any]) -> list[Device]:
        """Where plain attributes have tensors, other than on the target. Those on meta have no data to bring."""

        def parts(value: Any) -> list[Any]:
            if self._is_plain_layer(value):
                return [*value.parameters(), *value.buffers()]
            is_movable = has_own_move(value) and not issubclass(type(value), torch.nn.Module)
            return referents(value) if is_movable else self._own_contents(value)

        tensors = [value for value in reachable(plain.values(), parts, {}) if issubclass(type(value), torch.Tensor)]
        devices = {t.device for t in tensors if not is_pinned(t) and (self._allocates or not t.is_meta)}
        return [as_device(device) for device in devices if not names_device(device, self.target)]

    @cached_property
    def _members(self) -> set[int]:
        """The modules that torch moves, or whose move is under way."""
        return {id(inner) for outer in self._owners for inner in outer.modules()}

    def _is_owner(self, value: Any) -> bool:
        is_module = issubclass(type(value), torch.nn.Module)
        return is_module and any(inner is self.owner for inner in value.modules())

    def _is_plain_layer(self, value: Any) -> bool:
        is_module = issubclass(type(value), torch.nn.Module)
        return is_module and not is_pinned(value) and id(value) not in self._members and not self._is_owner(value)

    def _own_contents(self, value: object) -> list[Any]:
        """An object that leads back to the module, such as its trainer, is its holder and no part of it."""
        return contents(value) if isinstance(value, list | tuple | dict) or not self._holds_owner(value) else []

    def _is_replaced(self, value: Any) -> bool:
        kind = type(value)
        if issubclass(kind, torch.Tensor):
            if id(value) in self.copies:
                return self.copies[id(value)] is not value
            return not is_pinned(value) and not names_device(value.device, self.target)
        if issubclass(kind, torch.nn.Module):
            return self._loses_values and self._is_plain_layer(value)
        items = value.items() if issubclass(kind, dict) else enumerate(value) if kind in (list, tuple) else ()
        stored = [value] if issubclass(kind, Device) else (item for key, item in items if is_stored_device(key, item))
        return has_own_move(value) or any(names_device(device, home) for device in stored for home in self._homes)

    def _tensor(self, tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.is_meta or self.target.type == "meta":
            return tensor.to(self.target)
        if not self._allocates:
            raise no_data_error(self.target)
        return torch.empty_like(tensor, device=self.target)

    def _loose_tensor(self, tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.is_leaf:
            return self._tensor(tensor)  # A stored loss stays in the graph.
        moved = self._tensor(tensor.detach())
        if isinstance(tensor, torch.nn.Parameter):
            return torch.nn.Parameter(moved, tensor.requires_grad)
        return moved.requires_grad_(tensor.requires_grad)


def _devices_of_weights(module: torch.nn.Module) -> list[Device]:
    def children(inner: torch.nn.Module) -> list[torch.nn.Module]:
        return [child for child in inner.children() if not is_pinned(child)]

    tensors = (pair for inner in reachable([module], children, {}) for pair in own_tensors(inner))
    return list(map(as_device, {tensor.device for tensor, pinned in tensors if not pinned}))


def _sends_everything_to(convert: Convert, target: Device) -> bool:
    """Whether `convert` names a device, as `to(device)` does and `half()` does not."""
    try:
        moved = convert(torch.empty(0, dtype=_PROBE, device="meta" if target.type == "cpu" else "cpu"))
    except RuntimeError as error:
        return isinstance(error, NotImplementedError)  # It tried to take the tensor off meta.
    return names_device(moved.device, target)


def _allocates(convert: Convert) -> bool:
    """Whether `convert` gives memory to a tensor on meta, as `to_empty` does."""
    try:
        return not convert(torch.empty(1, dtype=_PROBE, device="meta")).is_meta
    except RuntimeError:
        return False


def _registered(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    return dict(chain(module.named_parameters(remove_duplicate=False), module.named_buffers(remove_duplicate=False)))


def _apply_around_pins(module: torch.nn.Module, convert: Convert, recurse: bool, apply: Apply) -> None:
    pins = [pinned for _, pinned in own_tensors(module)]
    held = [tensor for tensor, pinned in own_tensors(module) if pinned]
    # A pinned weight may be tied to any other part, so the outermost module holds them all.
    for inner in () if _under_way.get() else list(module.modules())[1:]:
        held += chain(inner.parameters(), inner.buffers()) if is_pinned(inner) else ()
    held += [tensor.grad for tensor in held if tensor.is_leaf and tensor.grad is not None]
    held_ids = set(map(id, held))

    def around_pins(tensor: torch.Tensor) -> torch.Tensor:
        return _convert_there(convert, tensor) if id(tensor) in held_ids else convert(tensor)

    token = _under_way.set((*_under_way.get(), module))
    try:
        apply(around_pins if held else convert, recurse)
    finally:
        _under_way.reset(token)
    for (tensor, _), pinned in zip(own_tensors(module), pins, strict=True):
        if pinned:
            vars(tensor)[PINNED] = True


def _as_seen_by(module: torch.nn.Module, convert: Convert) -> Convert:
    """`convert`, without its change of device if it reached a pinned module from an owner."""
    return partial(_convert_there, convert) if is_pinned(module) and _asked.get() is not module else convert


def _convert_there(convert: Convert, tensor: torch.Tensor) -> torch.Tensor:
    """Converts a tensor but leaves it on its device. An empty tensor shows what `convert` would do."""
    probe = convert(torch.empty(0, dtype=tensor.dtype, device="cpu" if tensor.is_meta else tensor.device))
    return convert(tensor) if probe.device == tensor.device else tensor.to(probe.dtype)


def _probe(convert: Convert, source: Device) -> torch.Tensor:
    """What `convert` makes of an empty tensor on `source`."""
    try:
        return convert(torch.empty(0, dtype=_PROBE, device=source))
    except (RuntimeError, AssertionError):
        # Nothing can leave meta, and a module unpickled here may remember a device that is absent.
        return convert(torch.empty(0, dtype=_PROBE, device="cpu"))
