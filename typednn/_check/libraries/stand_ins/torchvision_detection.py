"""torchvision's models that take lists, or that are rebuilt by tracing. Their source is not read."""

from typednn._check.libraries.stand_ins.torchvision_models import call_other as call_other

MODULES = (
    *["torchvision.models.detection.*", "torchvision.models.quantization.*", "torchvision.models.optical_flow.*"],
    *["torchvision.models.feature_extraction"],
)
