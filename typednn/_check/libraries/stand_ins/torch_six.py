"""`torch._six`, which went in torch 2.0 and which older projects still import."""

import collections.abc

MODULES = ("torch._six",)

container_abcs, inf, string_classes, int_classes = collections.abc, float("inf"), (str, bytes), int
