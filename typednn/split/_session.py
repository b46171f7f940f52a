"""The owner's answers to one peer. The requests listed here are all that a peer can ask for."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, Final, TypeAlias

import torch

from typednn import DTypeError, ShapeError, apply_weights, choose_device
from typednn.split._checkpoints import require_name
from typednn.split._declared import require_module_fits
from typednn.split._errors import PeerError, described
from typednn.split._held import HeldForward, HeldModule, HeldOptimizer
from typednn.split._holdings import Holdings
from typednn.split._link import Link
from typednn.split._offer import Offer, offered
from typednn.split._recipe import rebuild, state_of
from typednn.split._values import decode, encode, shown
from typednn.split._wire import DTYPE_NAMES

Tensors: TypeAlias = list[torch.Tensor]
Answer: TypeAlias = tuple[object, Tensors] | None

_OPTIMIZER_NAMES: Final = "SGD Adam AdamW Adamax NAdam RAdam Adagrad Adadelta Adafactor ASGD RMSprop Rprop SparseAdam"
OPTIMIZERS: Final = {name: getattr(torch.optim, name) for name in _OPTIMIZER_NAMES.split()}


class Session:
    def __init__(self, offer: Offer, held: Holdings, link: Link) -> None:
        self.offer = offer
        self.held = held
        self.link = link
        self.is_over = False
        self.saved_names: set[str] = set()
        # Until it has been reported, no further request is carried out.
        self.failure: dict[str, str | None] | None = None

    def run(self, idle_timeout: float | None) -> None:
        self.held.begin_session()
        try:
            while not self.is_over:
                self._answer_next(idle_timeout)
        finally:
            self.held.end_session()

    def _answer_next(self, idle_timeout: float | None) -> None:
        """A message has requests, the keys no longer needed, and whether its last request is to be answered."""
        earlier, wants_answer = None, True
        answer: Answer = None
        try:
            (requests, released, wants_answer), tensors = self.link.receive(idle_timeout)
            with self.held.lock:
                try:
                    for position, (kind, arguments, count) in enumerate(() if self.failure else requests, 1):
                        if kind not in _REQUESTS:
                            raise PeerError(f"there is no request {kind!r}")
                        earlier = None if wants_answer and position == len(requests) else kind
                        # The requests before the last were queued, and may name what has been dropped since.
                        if position == len(requests):
                            self.held.release(released)
                        answer, tensors = _REQUESTS[kind](self, tensors[:count], **arguments), tensors[count:]
                finally:
                    self.held.release(released)
            if wants_answer and not self.failure:
                result, tensors = answer or (None, [])
                self.link.send({"result": result}, tensors)
        except Exception as error:
            self.link.require_open()
            self.failure = self.failure or {**described(error), "earlier": earlier}
        if wants_answer and self.failure:
            self.link.send(self.failure)
            self.failure = None

    def _sent_module(self, key: int) -> torch.nn.Module:
        """For the requests that read or set weights."""
        held = self.held.get(key, HeldModule)
        if held.privacy is not None:
            raise PeerError(f"the weights of the private module {held.name!r} stay with the owner")
        return held.module

    def close(self, _: Tensors) -> Answer:
        self.is_over = True
        self.held.end_session()  # so that the modules are in order by the time the peer has its answer
        return None

    def nothing(self, _: Tensors) -> Answer:
        return None

    def device(self, _: Tensors, name: str | int | None) -> Answer:
        return str(choose_device(name)), []

    def data(self, _: Tensors, name: str) -> Answer:
        data = offered("data set", self.offer.data, name)
        layouts = [
            None if part is None else (DTYPE_NAMES[part.dtype], part.shape) for part in (data.inputs, data.labels)
        ]
        return layouts, []

    def labels(self, tensors: Tensors, name: str) -> Answer:
        data = offered("data set", self.offer.data, name)
        if data.labels is None or not data.share_labels:
            raise PeerError(f"the labels of {name!r} stay with the owner; let it compute the loss, with loss()")
        return None, [self._rows(data.labels, tensors[0]) if tensors else data.labels]

    def _rows(self, source: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        if rows.numel() * source.nbytes > 4 * self.link.limit * source.shape[0]:
            raise PeerError(f"a batch of {len(rows):,} rows is over {4 * self.link.limit:,} bytes; use smaller batches")
        return source.detach().index_select(0, rows.to(source.device))

    def module(self, tensors: Tensors, key: int, name: str, recipe: Any, state: Any, resume: bool) -> Answer:
        # Some file systems do not tell capitals apart.
        if require_name(name).lower() in map(str.lower, self.held.private):
            raise PeerError(f"{name!r} is the name of a private module; use peer.module({name!r}), or another name")
        module = rebuild(recipe, self.offer.classes, state, tensors, self.link.limit)
        held = HeldModule(module, name, "cpu", checkpoint := self.held.checkpoint(name))
        if resume:
            if checkpoint is None:
                raise PeerError("the owner keeps no checkpoints; it must pass Owner(checkpoints=folder)")
            is_own = name in self.saved_names
            self.offer.require_may_resume(checkpoint, self.held.fingerprint, saved_by_this_peer=is_own)
            held.optimizer_state = checkpoint.read(module)
        elif checkpoint is not None and checkpoint.exists():
            raise PeerError(
                f"the owner already has a checkpoint of {name!r}; "
                "send the module with resume=True to go on from it, or with another name= to start afresh"
            )
        self.held.hold(key, held)
        return _has_weights_to_train(module), []

    def private_module(self, _: Tensors, key: int, name: str, declared: Any) -> Answer:
        held = offered("private module", self.held.private, name)
        require_module_fits(name, declared, held.module)
        self.held.hold(key, held)
        return (held.device, _has_weights_to_train(held.module)), []

    def copy(self, _: Tensors, key: int, source: int, device: str | int) -> Answer:
        target = choose_device(device)
        self.held.hold(key, self.held.get(source, HeldModule).copy(target))
        return str(target), []

    def move(self, _: Tensors, key: int, device: str | int) -> Answer:
        held, target = self.held.get(key, HeldModule), choose_device(device)
        if target.type == "meta":
            raise PeerError("moving to meta in place would lose the weights")
        held.module.to(target)
        held.device = target
        for item in self.held.by_key.values():
            if isinstance(item, HeldOptimizer) and item.trains is held:
                # This puts its state where the weights now are.
                item.optimizer.load_state_dict(item.optimizer.state_dict())
        return str(target), []

    def train(self, _: Tensors, key: int, mode: bool) -> Answer:
        self.held.get(key, HeldModule).module.train(mode)
        return None

    def fetch(self, _: Tensors, key: int) -> Answer:
        return state_of(self._sent_module(key))

    def state_dict(self, _: Tensors, key: int) -> Answer:
        tensors: Tensors = []
        return encode(self._sent_module(key).state_dict(), tensors), tensors

    def load_state_dict(self, tensors: Tensors, key: int, state: Any) -> Answer:
        apply_weights(self._sent_module(key), decode(state, tensors), strict=True)
        return None

    def save(self, _: Tensors, key: int) -> Answer:
        held = self.held.get(key, HeldModule)
        held.save(self.held.fingerprint)
        if held.checkpoint is not None:
            self.saved_names.add(held.checkpoint.name)
        return None

    def forward(
        self, tensors: Tensors, module: int, key: int | None, sources: list[Any], loss: list[Any] | None = None
    ) -> Answer:
        """Each source is a data set's name, with rows as its tensor, or says if its tensor wants a gradient."""
        held = self.held.get(module, HeldModule)
        fed = [position for position, source in enumerate(sources) if isinstance(source, str)]
        meets_labels = loss is not None and not offered("data set", self.offer.data, loss[1]).share_labels
        self.offer.require_may_run(held, fed, meets_unshared_labels=meets_labels)
        inputs, leaves = [], []
        with torch.set_grad_enabled(key is not None):
            for source, tensor in zip(sources, tensors[: len(sources)], strict=True):
                if isinstance(source, str):
                    tensor = self._rows(offered("data set", self.offer.data, source).inputs, tensor)
                elif source and key is not None:
                    leaves.append(tensor.requires_grad_())
                    tensor = tensor.clone()  # A layer may work in place, which a leaf does not allow.
                inputs.append(tensor.to(held.device))
            with self.offer.discreetly(f"the module {held.name!r}") if fed else nullcontext():
                result = held.module(*inputs)
            if held.privacy is not None and held.privacy.fed is None:
                held.privacy.fed = fed
            if loss is not None:
                result = self._loss(result, tensors[-1], held.device, *loss)
        outputs: Tensors = []
        structure = encode(result, outputs)
        tracked = [key is not None and output.requires_grad for output in outputs]
        if key is not None and any(tracked):
            self.held.hold(key, HeldForward(leaves, outputs))
        return (structure, tracked), outputs

    def _loss(self, output: object, rows: torch.Tensor, device: str, name: str | None, data: str) -> torch.Tensor:
        name = name or next(iter(self.offer.losses), "loss")
        function, labels = offered("loss", self.offer.losses, name), self.offer.data[data].labels
        if labels is None:
            raise PeerError(f"the data set {data!r} has no labels")
        batch = self._rows(labels, rows).to(device)
        with nullcontext() if self.offer.data[data].share_labels else self.offer.discreetly(f"the loss {name!r}"):
            loss = function(output, batch)
        if not isinstance(loss, torch.Tensor) or loss.ndim:
            raise PeerError(f"the owner's loss {name!r} must give a scalar tensor")
        return loss

    def backward(self, gradients: Tensors, key: int, positions: list[int], keep: bool, to_weights: bool) -> Answer:
        forward = self.held.get(key, HeldForward)
        outputs = [forward.outputs[position] for position in positions]
        for output, gradient in zip(outputs, gradients, strict=True):
            if gradient.shape != output.shape or gradient.dtype != output.dtype:
                raise (ShapeError if gradient.shape != output.shape else DTypeError)(
                    f"the cut is {shown(output.dtype, output.shape)} "
                    f"but its gradient is {shown(gradient.dtype, gradient.shape)}"
                )
        if not keep:
            self.held.release([key])
        moved = [gradient.to(output.device) for output, gradient in zip(outputs, gradients, strict=True)]
        torch.autograd.backward(outputs, moved, retain_graph=keep, inputs=None if to_weights else forward.inputs)
        results: Tensors = []
        structure = encode([leaf.grad for leaf in forward.inputs], results)
        for leaf in forward.inputs:
            leaf.grad = None
        return structure, results

    def gradient_norm(self, _: Tensors, key: int, norm_type: float) -> Answer:
        return None, [torch.nn.utils.get_total_norm(self._gradients(key), norm_type)]

    def scale_gradients(self, _: Tensors, key: int, factor: float) -> Answer:
        for gradient in self._gradients(key):
            gradient.mul_(factor)
        return None

    def _gradients(self, key: int) -> Tensors:
        return [weight.grad for weight in self.held.get(key, HeldModule).module.parameters() if weight.grad is not None]

    def optimizer(self, _: Tensors, key: int, module: int, kind: str, options: Any) -> Answer:
        held = self.held.get(module, HeldModule)
        optimizer = offered("optimizer", OPTIMIZERS, kind)(held.module.parameters(), **decode(options, ()))
        if held.optimizer_state is not None and held.optimizer_state["kind"] == kind:
            optimizer.load_state_dict(held.optimizer_state)
        self.held.hold(key, HeldOptimizer(optimizer, held))
        held.optimizer, held.optimizer_state = optimizer, None
        return None

    def configure(self, _: Tensors, key: int, options: Any) -> Answer:
        optimizer, settings = self.held.get(key, HeldOptimizer).optimizer, decode(options, ())
        if unknown := [name for name in settings if name not in optimizer.defaults]:
            raise PeerError(f"{type(optimizer).__name__} has no option {unknown[0]!r}")
        # The constructor is what checks the values.
        OPTIMIZERS[type(optimizer).__name__]([torch.zeros(1)], **settings)
        for group in optimizer.param_groups:
            group.update(settings)
        return None

    def zero_grad(self, _: Tensors, key: int) -> Answer:
        for group in self.held.get(key, HeldOptimizer).optimizer.param_groups:
            for weight in group["params"]:
                weight.grad = None
        return None

    def step(self, _: Tensors, key: int) -> Answer:
        held = self.held.get(key, HeldOptimizer)
        held.optimizer.step()
        held.trains.note_step()
        return None


def _has_weights_to_train(module: torch.nn.Module) -> bool:
    return any(weight.requires_grad for weight in module.parameters())


_REQUESTS: Final[dict[str, Callable[..., Answer]]] = {
    name: getattr(Session, name)
    for name in (
        *("close", "nothing", "device", "data", "labels", "module", "private_module", "copy", "move", "train"),
        *("fetch", "state_dict", "load_state_dict", "save", "forward", "backward", "gradient_norm"),
        *("scale_gradients", "optimizer", "configure", "zero_grad", "step"),
    )
}
