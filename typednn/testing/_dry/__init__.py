"""`typednn run --dry`: the ordinary simulation, except that the host computes only what is small.

Every op of a simulated GPU ends in an op on the host's tensors, and those, like the CPU's own, go to `computing`.
So all that the simulation refuses and counts is the same in both kinds of run.
"""

from typednn._running import guard
from typednn._running.settings import Settings
from typednn.testing._dry import blame, checkpoints, computing, exchanges, loaders, native_files, on_cpu, steps
from typednn.testing._host import host


def install(settings: Settings) -> None:
    assert settings.folder is not None
    native_files.install(guard.put_up(settings.folder))
    host.instead, host.exchange, host.is_sent = computing.compute, exchanges.exchange, exchanges.is_sent
    steps.install(settings.steps)
    for part in (on_cpu, checkpoints, loaders, blame):
        part.install()
