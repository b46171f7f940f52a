"""The owner's answers to one peer. The requests listed here are all that a peer can ask for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Final, TypeAlias, TypeVar

import torch

from typednn import DTypeError, ShapeError, apply_weights, choose_device, load, to_device
from typednn.split._data import Data, every_output_has_weights, refuse_copies
from typednn.split._errors import PeerError, described
from typednn.split._held import HeldForward, HeldModule, checkpoint_files, require_name
from typednn.split._link import Link
from typednn.split._recipe import rebuild, state_of
from typednn.split._values import decode, encode, shown
from typednn.split._wire import DTYPE_NAMES

T = TypeVar("T")
Tensors: TypeAlias = list[torch.Tensor]
Answer: TypeAlias = tuple[object, Tensors] | None
Loss: TypeAlias = Callable[[Any, Any], torch.Tensor]

_OPTIMIZER_NAMES: Final = "SGD Adam AdamW Adamax NAdam RAdam Adagrad Adadelta Adafactor ASGD RMSprop Rprop SparseAdam"
OPTIMIZERS: Final = {name: getattr(torch.optim, name) for name in _OPTIMIZER_NAMES.split()}


@dataclass(frozen=True)
class Offer:
    classes: Mapping[str, type]
    data: Mapping[str, Data]
    losses: Mapping[str, Loss]
    checkpoints: Path | None
    max_held: int


def _offered(what: str, offered: Mapping[str, T], name: str) -> T:
    if name not in offered:
        raise PeerError(f"the {what} {name!r} is not offered; the owner offers {', '.join(offered) or 'none'}")
    return offered[name]


class Session:
    def __init__(self, offer: Offer, link: Link) -> None:
        self.offer = offer
        self.link = link
        self.held: dict[int, object] = {}
        self.is_over = False
        # Until it has been reported, no further request is carried out.
        self.failure: dict[str, str | None] | None = None

    def run(self, idle_timeout: float | None) -> None:
        number = 0
        while not self.is_over:
            number += 1
            self._answer_next(number, idle_timeout)

    def _answer_next(self, number: int, idle_timeout: float | None) -> None:
        """A message has requests, the keys no longer needed, and whether its last request is to be answered."""
        earlier, wants_answer = None, True
        answer: Answer = None
        try:
            (requests, released, wants_answer), tensors = self.link.receive(number, idle_timeout)
            try:
                for position, (kind, arguments, count) in enumerate(() if self.failure else requests, 1):
                    if kind not in _REQUESTS:
                        raise PeerError(f"there is no request {kind!r}")
                    earlier = None if wants_answer and position == len(requests) else kind
                    # The requests before the last were queued, and may name what has been dropped since.
                    if position == len(requests):
                        self._release(released)
                    answer, tensors = _REQUESTS[kind](self, tensors[:count], **arguments), tensors[count:]
            finally:
                self._release(released)
            if wants_answer and not self.failure:
                result, tensors = answer or (None, [])
                self.link.send(number, {"result": result}, tensors)
        except Exception as error:
            self.link.require_open()
            self.failure = self.failure or {**described(error), "earlier": earlier}
        if wants_answer and self.failure:
            self.link.send(number, self.failure)
            self.failure = None

    def modules(self) -> dict[str, HeldModule]:
        """Of copies that share a name, the last one with an optimizer, or else the last one."""
        held = [item for item in list(self.held.values()) if isinstance(item, HeldModule)]
        return {item.name: item for item in sorted(held, key=lambda item: item.optimizer is not None)}

    def _hold(self, key: int, item: object) -> None:
        if len(self.held) >= self.offer.max_held:
            raise PeerError(
                f"the owner already holds {len(self.held)} modules, optimizers and forward passes, its limit; "
                "call backward() on results or drop them, and evaluate under torch.no_grad()"
            )
        self.held[key] = item

    def _release(self, keys: list[int]) -> None:
        for key in keys:
            self.held.pop(key, None)

    def _get(self, key: int, kind: type[T]) -> T:
        item = self.held.get(key)
        if not isinstance(item, kind):
            raise PeerError(f"the owner holds no such object (key {key!r})")
        return item

    def _folder(self) -> Path:
        if self.offer.checkpoints is None:
            raise PeerError("the owner keeps no checkpoints; it must pass Owner(checkpoints=folder)")
        return self.offer.checkpoints

    def close(self, _: Tensors) -> Answer:
        self.is_over = True
        return None

    def nothing(self, _: Tensors) -> Answer:
        return None

    def device(self, _: Tensors, name: str | int | None) -> Answer:
        return str(choose_device(name)), []

    def data(self, _: Tensors, name: str) -> Answer:
        data = _offered("data set", self.offer.data, name)
        layouts = [
            None if part is None else (DTYPE_NAMES[part.dtype], part.shape) for part in (data.inputs, data.labels)
        ]
        return layouts, []

    def labels(self, tensors: Tensors, name: str) -> Answer:
        data = _offered("data set", self.offer.data, name)
        if data.labels is None or not data.share_labels:
            raise PeerError(f"the labels of {name!r} stay with the owner; let it compute the loss, with loss()")
        return None, [self._rows(data.labels, tensors[0]) if tensors else data.labels]

    def _rows(self, source: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        if rows.numel() * source.nbytes > 4 * self.link.limit * source.shape[0]:
            raise PeerError(f"a batch of {len(rows):,} rows is over {4 * self.link.limit:,} bytes; use smaller batches")
        return source.detach().index_select(0, rows.to(source.device))

    def module(self, tensors: Tensors, key: int, name: str, recipe: Any, state: Any, resume: bool) -> Answer:
        module = rebuild(recipe, self.offer.classes, state, tensors, self.link.limit)
        held = HeldModule(module, require_name(name), "cpu", every_output_has_weights(module))
        if resume:
            weights, optimizer = checkpoint_files(self._folder(), name)
            if not weights.exists():
                raise PeerError(f"the owner has no checkpoint of {name!r}")
            load(module, weights)
            if optimizer.exists():
                held.optimizer_state = torch.load(optimizer, map_location="cpu", weights_only=True)
        self._hold(key, held)
        return None

    def copy(self, _: Tensors, key: int, source: int, device: str | int) -> Answer:
        held, target = self._get(source, HeldModule), choose_device(device)
        self._hold(key, replace(held, module=to_device(held.module, target), device=target, optimizer=None))
        return str(target), []

    def move(self, _: Tensors, key: int, device: str | int) -> Answer:
        held, target = self._get(key, HeldModule), choose_device(device)
        if target.type == "meta":
            raise PeerError("moving to meta in place would lose the weights")
        held.module.to(target)
        held.device = target
        if held.optimizer is not None:
            # This puts its state where the weights now are.
            held.optimizer.load_state_dict(held.optimizer.state_dict())
        return str(target), []

    def train(self, _: Tensors, key: int, mode: bool) -> Answer:
        self._get(key, HeldModule).module.train(mode)
        return None

    def fetch(self, _: Tensors, key: int) -> Answer:
        return state_of(self._get(key, HeldModule).module)

    def state_dict(self, _: Tensors, key: int) -> Answer:
        tensors: Tensors = []
        return encode(self._get(key, HeldModule).module.state_dict(), tensors), tensors

    def load_state_dict(self, tensors: Tensors, key: int, state: Any) -> Answer:
        apply_weights(self._get(key, HeldModule).module, decode(state, tensors), strict=True)
        return None

    def save(self, _: Tensors, key: int) -> Answer:
        self._get(key, HeldModule).save(self._folder())
        return None

    def forward(
        self, tensors: Tensors, module: int, key: int | None, sources: list[Any], loss: list[Any] | None = None
    ) -> Answer:
        """Each source is a data set's name, with rows as its tensor, or says if its tensor wants a gradient."""
        held = self._get(module, HeldModule)
        inputs, leaves, batches = [], [], []
        with torch.set_grad_enabled(key is not None):
            for source, tensor in zip(sources, tensors, strict=False):
                if isinstance(source, str):
                    data = _offered("data set", self.offer.data, source)
                    if not held.may_see_data:
                        raise PeerError("a module, or a branch of one, without weights would give away the raw data")
                    batches.append((data, tensor))
                    tensor = self._rows(data.inputs, tensor)
                elif source and key is not None:
                    leaves.append(tensor.requires_grad_())
                    tensor = tensor.clone()  # A layer may work in place, which a leaf does not allow.
                inputs.append(tensor.to(held.device))
            result = held.module(*inputs)
            if loss is not None:
                result = self._loss(result, tensors[-1], held.device, *loss)
        outputs: Tensors = []
        structure = encode(result, outputs)
        for data, rows in batches:
            refuse_copies(outputs, data, rows)
        tracked = [key is not None and output.requires_grad for output in outputs]
        if key is not None and any(tracked):
            self._hold(key, HeldForward(leaves, outputs))
        return (structure, tracked), outputs

    def _loss(self, output: object, rows: torch.Tensor, device: str, name: str | None, data: str) -> torch.Tensor:
        function = _offered("loss", self.offer.losses, name or next(iter(self.offer.losses), "loss"))
        labels = _offered("data set", self.offer.data, data).labels
        if labels is None:
            raise PeerError(f"the data set {data!r} has no labels")
        loss = function(output, self._rows(labels, rows).to(device))
        if not isinstance(loss, torch.Tensor) or loss.ndim:
            raise PeerError("the owner's loss must give a scalar tensor; a value for each row would give labels away")
        return loss

    def backward(self, gradients: Tensors, key: int, positions: list[int], keep: bool) -> Answer:
        forward = self._get(key, HeldForward)
        outputs = [forward.outputs[position] for position in positions]
        for output, gradient in zip(outputs, gradients, strict=True):
            if gradient.shape != output.shape or gradient.dtype != output.dtype:
                raise (ShapeError if gradient.shape != output.shape else DTypeError)(
                    f"the cut is {shown(output.dtype, output.shape)} "
                    f"but its gradient is {shown(gradient.dtype, gradient.shape)}"
                )
        if not keep:
            del self.held[key]
        moved = [gradient.to(output.device) for output, gradient in zip(outputs, gradients, strict=True)]
        torch.autograd.backward(outputs, moved, retain_graph=keep)
        results: Tensors = []
        structure = encode([leaf.grad for leaf in forward.inputs], results)
        for leaf in forward.inputs:
            leaf.grad = None
        return structure, results

    def optimizer(self, _: Tensors, key: int, module: int, kind: str, options: Any) -> Answer:
        held = self._get(module, HeldModule)
        optimizer = _offered("optimizer", OPTIMIZERS, kind)(held.module.parameters(), **decode(options, ()))
        if held.optimizer_state is not None and held.optimizer_state["kind"] == kind:
            optimizer.load_state_dict(held.optimizer_state)
        self._hold(key, optimizer)
        held.optimizer, held.optimizer_state = optimizer, None
        return None

    def configure(self, _: Tensors, key: int, options: Any) -> Answer:
        optimizer, settings = self._get(key, torch.optim.Optimizer), decode(options, ())
        if unknown := [name for name in settings if name not in optimizer.defaults]:
            raise PeerError(f"{type(optimizer).__name__} has no option {unknown[0]!r}")
        # The constructor is what checks the values.
        OPTIMIZERS[type(optimizer).__name__]([torch.zeros(1)], **settings)
        for group in optimizer.param_groups:
            group.update(settings)
        return None

    def zero_grad(self, _: Tensors, key: int) -> Answer:
        for group in self._get(key, torch.optim.Optimizer).param_groups:
            for weight in group["params"]:
                weight.grad = None
        return None

    def step(self, _: Tensors, key: int) -> Answer:
        self._get(key, torch.optim.Optimizer).step()
        return None


_REQUESTS: Final[dict[str, Callable[..., Answer]]] = {
    name: getattr(Session, name)
    for name in (
        *("close", "nothing", "device", "data", "labels", "module", "copy", "move", "train", "fetch", "state_dict"),
        *("load_state_dict", "save", "forward", "backward", "optimizer", "configure", "zero_grad", "step"),
    )
}
