"""Libraries of which it is only known that they change nothing which they are handed."""

MODULES = ("wandb.*", "tensorboardX.*", "loguru.*", "rich.*", "safetensors.*")
