"""The other ways in which Python's library opens a file."""

from typednn._check.libraries.stand_ins.open_files import opened

MODULES = ("codecs", "io")

open = opened
