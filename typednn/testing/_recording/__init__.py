"""Records what the report of `typednn run` needs, and leaves this process's part of it in the scratch folder."""

import atexit
import contextlib
import functools
import json
import os
from collections import Counter
from collections.abc import Callable
from typing import Any

from torch.optim.optimizer import register_optimizer_step_post_hook

from typednn import _torch_private as private
from typednn._running.settings import Settings
from typednn.testing._allocator import Allocator
from typednn.testing._cuda import gpus
from typednn.testing._origins import Place, current_place
from typednn.testing._patching import wrap
from typednn.testing._recording.figures import describe_gpu, describe_place
from typednn.testing._recording.ledger import Ledger
from typednn.testing._waits import waits


class _Recorder:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.ledger, self.process = settings, Ledger(), os.getpid()
        self.waits: Counter[tuple[Place, str]] = Counter()
        self.has_written = False

    def note_wait(self, reason: str) -> None:
        self.waits[current_place(), reason] += 1

    def write_early(self, *call: object) -> None:
        """A launcher kills the other ranks when one fails."""
        if not self.has_written:
            self.write(is_early=True)

    def write(self, *, is_early: bool = False) -> None:
        # A forked worker has its parent's records, unless it is the one that started the GPU.
        if os.getpid() != self.process and not gpus.is_started():
            return
        with private.without_torch_function():
            part = self._part() | {"is_early": is_early}
        path = f"{self.settings.folder}/parts/{os.getpid()}"
        with contextlib.suppress(FileNotFoundError):  # This process has outlived the run.
            with open(path, "w", encoding="utf-8") as file:
                json.dump(part, file)
            os.replace(path, f"{path}.json")
        self.has_written = True

    def _part(self) -> dict[str, Any]:
        self.ledger.label_everything()
        rank = os.environ.get("RANK", "")
        part: dict[str, Any] = {
            "rank": int(rank) if rank.isdigit() else self.ledger.rank,
            "steps": self.ledger.steps,
            "backward_passes": self.ledger.backward_passes,
            "gpus": [describe_gpu(book) for book in self.ledger.settled_books()],
            "waits": [describe_place(place) | {"reason": why, "count": n} for (place, why), n in self.waits.items()],
        }
        if self.settings.is_dry:
            from typednn.testing._dry import blame, loaders, stand_ins, steps

            part |= {
                "stand_ins": [
                    describe_place(key[0]) | {"asked": key[1], "given": stand_ins.uses.given[key], "count": count}
                    for key, count in stand_ins.uses.counts.items()
                ],
                "ended_by_steps": steps.progress.times_ended > 0,
                "loaders_shortened": loaders.shortened.has_happened,
                "error_of_dry_run": blame.verdict.cause,
            }
        return part


def _exit_now(recorder: _Recorder, leave: Callable[[int], None], status: int) -> None:
    try:
        recorder.write()
    finally:
        leave(status)


def _synchronize(recorder: _Recorder, synchronize: Callable[..., None], /, *args: Any, **options: Any) -> None:
    recorder.note_wait("synchronizes")
    synchronize(*args, **options)


def install(settings: Settings) -> None:
    recorder = _Recorder(settings)
    recorder.ledger.install()
    Allocator.watcher, waits.listener = recorder.ledger, recorder.note_wait
    for path in ("cuda.synchronize", "accelerator.synchronize", "cuda.Event.synchronize"):
        wrap(f"torch.{path}", functools.partial(_synchronize, recorder))
    register_optimizer_step_post_hook(recorder.write_early)
    wrap("os._exit", functools.partial(_exit_now, recorder))
    atexit.register(recorder.write)
