"""The threads of one `serve`. gloo's waits ignore signals, so the caller's thread, which Ctrl-C reaches, makes none."""

import atexit
import threading
from typing import Final

from typednn.split._errors import PeerLostError
from typednn.split._link import Link
from typednn.split._session import Session

# Once the connection has ended, a wait either returns at once or never does.
_STUCK_SECONDS: Final = 1
_STOPPED: Final = "the owner stopped serving"


def serve(session: Session, idle_timeout: float | None) -> None:
    """Returns or raises only when no request is being carried out, so the modules can be saved."""
    exiting, returned = threading.Event(), threading.Event()

    def stop() -> None:
        exiting.set()
        session.link.close(_STOPPED)
        returned.wait(10 * _STUCK_SECONDS)

    # If this is a daemon thread, one that came back from gloo after Python has shut down would abort the process.
    atexit.register(stop)
    try:
        _answer_in_threads(session, idle_timeout)
    except PeerLostError:
        if exiting.is_set():
            raise SystemExit from None  # ends the thread without a traceback
        raise
    finally:
        returned.set()
        atexit.unregister(stop)


def _answer_in_threads(session: Session, idle_timeout: float | None) -> None:
    link, ended = session.link, threading.Event()
    errors: list[BaseException] = []

    def answer() -> None:
        try:
            session.run(idle_timeout)
        except BaseException as error:
            errors.append(error)
        ended.set()

    def watch() -> None:
        link.wait_for_the_end()
        ended.set()

    answering, watching = (threading.Thread(target=job, name="typednn.split", daemon=True) for job in (answer, watch))
    watching.start()
    answering.start()
    try:
        ended.wait()
        _join_unless_stuck(answering, link)
        if answering.is_alive():
            raise link.lost()
    finally:
        link.close(_STOPPED)
        _join_unless_stuck(answering, link)
        watching.join()
    if errors:
        raise errors.pop()


def _join_unless_stuck(thread: threading.Thread, link: Link) -> None:
    while thread.is_alive():
        wait = link.waiting_for
        thread.join(_STUCK_SECONDS)
        if wait is not None and wait is link.waiting_for:
            return
