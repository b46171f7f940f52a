"""`multiprocessing`. A process works on what the program holds when it is started."""

from typednn._check.libraries.stand_ins.threading import Thread

call_other = None


class Process(Thread):
    def _may_wait(self) -> bool:
        return False
