"""`threading`. A thread does its work when it is started, and what that changes is unknown from then on."""

from typing import Any

from typednn._check.libraries.primitives import (
    drawn_from,
    harmless_call,
    is_mentioned,
    is_users,
    surely,
    unknown,
    unreadable_call,
)

call_other = None
# With one of these a thread may wait until the program has changed what it works on.
_WAITS = ("Event(", "Queue(", "Lock(", "Condition(", "Barrier(", "Semaphore(", "sleep(")


class Thread:
    def __init__(
        self,
        group: None = None,
        target: Any = None,
        name: object = None,
        args: Any = (),
        kwargs: Any = None,
        **settings: object,
    ) -> None:
        self._target, self._args, self._kwargs = target, args, {} if surely(kwargs, None) else kwargs

    def __getattr__(self, name: str) -> Any:
        return unknown()

    def run(self) -> Any:
        if not surely(self._target, None):
            self._target(*self._args, **self._kwargs)

    def start(self) -> None:
        if not self._may_wait():
            drawn_from([], lambda: [self.run()])
        self.join()

    def join(self, timeout: object = None) -> None:
        harmless_call("threading.Thread.join", self.run, self._target, *self._args, *self._kwargs.values())
        if not is_users(self._target):
            unreadable_call(*self._args, *self._kwargs.values())

    def _may_wait(self) -> bool:
        return any([is_mentioned(word) for word in _WAITS])
