"""Owners for the split-learning tests: in a thread, or in a process of their own."""

import multiprocessing
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch
import torch.nn.functional as F

from typednn import Linear, LogSoftmax, ReLU, Sequential
from typednn.split import LAYERS, Data, Owner, connect

LOOPBACK = "127.0.0.1"
_generator = torch.Generator().manual_seed(0)
INPUTS = torch.randn(24, 6, generator=_generator)
LABELS = torch.randint(3, (24,), generator=_generator)


def make_owner(*classes, **options):
    data = {"shared": Data(INPUTS, LABELS, share_labels=True), "private": Data(INPUTS, LABELS)}
    return Owner([*LAYERS, *classes], data, **{"losses": {"nll": F.nll_loss}, "trust_peer": True, **options})


def wary_owner(**options):
    """One with the default, which trusts no peer."""
    data = {"shared": Data(INPUTS, LABELS, share_labels=True), "private": Data(INPUTS, LABELS)}
    return Owner(LAYERS, data, **{"losses": {"nll": F.nll_loss}, **options})


def halves():
    torch.manual_seed(0)
    return Sequential(Linear(6, 5), ReLU()), Sequential(Linear(5, 4), ReLU(), Linear(4, 3), LogSoftmax(dim=1))


@contextmanager
def serving(owner, **options):
    """The port, and the future result of `serve`."""
    port = owner.listen(LOOPBACK)
    with ThreadPoolExecutor(1) as thread:
        yield port, thread.submit(owner.serve, **{"timeout": 20, "idle_timeout": 60, **options})


@contextmanager
def connected(owner=None, **options):
    owner = owner or make_owner()
    with serving(owner) as (port, served):
        with connect(LOOPBACK, port, key=owner.key, **options) as peer:
            yield peer
        served.result()


def train(peer, front, back, optimizers, batches):
    losses = []
    for start in batches:
        rows = slice(start * 8 % 24, start * 8 % 24 + 8)
        x, y = peer.data("shared")[rows] if peer else (INPUTS[rows], LABELS[rows])
        for optimizer in optimizers:
            optimizer.zero_grad()
        loss = F.nll_loss(back(front(x)), y.fetch() if peer else y)
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
        losses.append(loss.item())
    return losses


OPTIONS = {"lr": 0.1, "momentum": 0.9}


def sgd(module):
    if isinstance(module, torch.nn.Module):
        return torch.optim.SGD(module.parameters(), **OPTIONS)
    return module.optimizer(torch.optim.SGD, **OPTIONS)


def losses_in_one_process(steps):
    front, back = halves()
    return train(None, front, back, [sgd(front), sgd(back)], range(steps))


def run_owner(pipe, folder):
    import typednn.testing  # noqa: F401

    owner = make_owner(checkpoints=folder)
    pipe.send(owner.listen(LOOPBACK))
    try:
        while True:
            owner.serve()
    except KeyboardInterrupt:
        owner.save()


def run_trainer(pipe, port, folder):
    """Trains three steps, saves its half, and waits to be killed."""
    peer = connect(LOOPBACK, port)
    front, back = halves()
    front = peer.send(front, name="front")
    optimizers = [sgd(front), sgd(back)]
    train(peer, front, back, optimizers, range(3))
    torch.save([back.state_dict(), optimizers[1].state_dict()], f"{folder}/back.pt")
    front.train()  # waits for the last step
    pipe.send("trained")
    time.sleep(120)


def run_rank(pipe):
    if os.environ["RANK"] == "1":
        return make_owner().serve()
    with connect() as peer:
        front, back = halves()
        front = peer.send(front)
        pipe.send(train(peer, front, back, [sgd(front), sgd(back)], range(3)))


def play(role, pipe, arguments, variables):
    torch.set_num_threads(1)
    os.environ.update(variables)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    role(pipe, *arguments)


@contextmanager
def process(role, *arguments, **variables):
    """A process, and the pipe that it reports on. The fork server imports torch once for all of them."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["typednn.split", "torch._dynamo"])
    ours, theirs = context.Pipe()
    child = context.Process(target=play, args=(role, theirs, arguments, variables))
    child.start()
    theirs.close()
    try:
        yield child, ours
    finally:
        child.kill()
        child.join()
