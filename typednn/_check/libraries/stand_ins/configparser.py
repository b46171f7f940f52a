"""`configparser`, whose files are not read. What it gives is an input of the run."""

from typednn._check.libraries.primitives import input_call

call_other = input_call
