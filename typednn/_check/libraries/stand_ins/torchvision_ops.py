"""The layers of `torchvision.ops` that its models are built from, from their installed source."""

MODULES = ("torchvision.ops.misc", "torchvision.ops.stochastic_depth")
READS_SOURCE = True
