"""Other programs do not see the overlay, so a dry run leaves out the commands that move or delete files."""

import functools
import os
import posix
import re
import shlex
import subprocess
from collections.abc import Callable
from typing import Any

from typednn._running.overlay import Overlay

LOG = "commands"
_PROGRAMS = "rm rmdir mv cp ln mkdir touch shred truncate dd tee rsync scp rclone aws gsutil gcloud azcopy s3cmd hdfs"
_STARTS_A_COMMAND = r"(?:^|[;&|(`\n]|\b(?:sudo|then|do|nohup|xargs(?: +-\S+)*) |-exec |sh -\w*c ['\"]?)\s*(?:\S*/)?"
_CHANGES_FILES = re.compile(rf"{_STARTS_A_COMMAND}(?:{'|'.join(_PROGRAMS.split())})\s|^\s*find\s.* -delete\b")


def _is_left_out(overlay: Overlay, command: Any, is_shell: bool) -> bool:
    parts = [command] if isinstance(command, str | bytes | os.PathLike) else command
    words = [os.fsdecode(part) for part in parts]
    if not is_shell and words and os.path.basename(words[0]).startswith("python"):
        return False  # It gets the overlay, and its arguments are no shell's.
    line = words[0] if is_shell and words else shlex.join(words)
    if not _CHANGES_FILES.search(line):
        return False
    if re.fullmatch(r"mkdir [^;&|<>$`*\n]+", line):
        for folder in shlex.split(line)[1:]:
            if not folder.startswith("-"):
                os.makedirs(os.path.expanduser(folder), exist_ok=True)
        return True
    with open(os.path.join(overlay.folder, LOG), "a", encoding="utf-8", errors="replace") as log:
        log.write(line + "\0")
    return True


def leave_out_changes(overlay: Overlay) -> None:
    system: Callable[[Any], int] = os.system
    start: Callable[..., None] = subprocess.Popen.__init__

    @functools.wraps(system)
    def run_in_shell(command: Any) -> int:
        return 0 if _is_left_out(overlay, command, is_shell=True) else system(command)

    @functools.wraps(start)
    def start_process(process: Any, /, args: Any, *rest: Any, **options: Any) -> None:
        if not isinstance(args, str | bytes | os.PathLike):
            args = list(args)
        if _is_left_out(overlay, args, bool(options.get("shell"))):
            args, options["executable"] = ["true"], None
        if options.get("cwd") is not None and not posix.access(options["cwd"], os.X_OK):
            options["cwd"] = overlay.to_read(overlay.resolve(os.fsdecode(options["cwd"])))
        start(process, args, *rest, **options)

    os.system = run_in_shell
    subprocess.Popen.__init__ = start_process  # type: ignore[method-assign,assignment]
