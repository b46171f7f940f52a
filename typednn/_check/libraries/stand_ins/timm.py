"""timm. Its source is read if it is installed."""

from typednn._check.libraries.stand_ins.torchvision_models import Pretrained as create_model  # noqa: F401

READS_SOURCE = True

call_other = None
