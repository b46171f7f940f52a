"""Ultralytics, of which only the progress bar is known."""

from typednn._check.libraries.stand_ins import tqdm

MODULES = ("ultralytics.utils",)

call_other = None
TQDM = tqdm.tqdm
