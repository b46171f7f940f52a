"""`shlex`."""

from typednn._check.libraries.primitives import really

split = really("shlex.split")
