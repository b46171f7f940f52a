"""The thread of one `serve`. Ctrl-C reaches only the caller's, so it never leaves an optimizer's step half done."""

import atexit
import threading
from typing import Final

from typednn.split._errors import PeerLostError
from typednn.split._session import Session

_STOPPED: Final = "the owner stopped serving"
_EXIT_SECONDS: Final = 10


def serve(session: Session, idle_timeout: float | None) -> None:
    """Returns or raises only when no request is being carried out, so the modules can be saved."""
    exiting, ended = threading.Event(), threading.Event()
    errors: list[BaseException] = []

    def answer() -> None:
        try:
            session.run(idle_timeout)
        except BaseException as error:
            errors.append(error)
        ended.set()

    def stop() -> None:
        exiting.set()
        session.link.close(_STOPPED)
        ended.wait(_EXIT_SECONDS)

    # A daemon thread that came back from torch after Python has shut down would abort the process.
    atexit.register(stop)
    threading.Thread(target=answer, name="typednn.split", daemon=True).start()
    try:
        ended.wait()
    finally:
        session.link.close(_STOPPED)
        ended.wait()
        session.link.release()
        atexit.unregister(stop)
    if errors and exiting.is_set() and isinstance(errors[0], PeerLostError):
        raise SystemExit  # ends a daemon thread without a traceback
    if errors:
        raise errors.pop()
