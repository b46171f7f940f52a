"""The public names. Whatever is not listed here, or in a public submodule, is private."""

from typednn._build import build
from typednn._devices import Chosen, Cpu, Cuda, Device, Meta, Mps, choose_device
from typednn._dtypes import BF16, F16, F32, F64, I32, I64, U8, Boolean
from typednn._errors import DeviceError, DTypeError, ShapeError, TypedNNError
from typednn._layers.activations import GELU, Dropout, LogSoftmax, ReLU
from typednn._layers.attention import MultiHeadAttention
from typednn._layers.branching import AddInto, GeneralizedResidual, Residual, SplitInto
from typednn._layers.convolution import Conv2D
from typednn._layers.linear import Linear
from typednn._layers.normalisation import BatchNorm, BatchNorm1D, BatchNorm2D, LayerNorm
from typednn._layers.pooling import MaxPool2D
from typednn._layers.reshaping import Flatten
from typednn._layers.sequential import Repeated, Sequential
from typednn._layers.transformer import Transformer, TransformerDecoder, TransformerEncoder
from typednn._layers.transformer_blocks import TransformerDecoderBlock, TransformerEncoderBlock
from typednn._module import Module
from typednn._moving import ToDevice, to_device
from typednn._on_device import OnCpu, OnCuda, OnDevice
from typednn._pinned import Pinned
from typednn._sizes import Add, Dim, Div, Mul, Sub
from typednn._tensor import BFloat16, Bool, Byte, Double, Float, Float32, Half, Int, Long, Tensor

__all__ = [
    "BF16",
    "F16",
    "F32",
    "F64",
    "GELU",
    "I32",
    "I64",
    "U8",
    "Add",
    "AddInto",
    "BFloat16",
    "BatchNorm",
    "BatchNorm1D",
    "BatchNorm2D",
    "Bool",
    "Boolean",
    "Byte",
    "Chosen",
    "Conv2D",
    "Cpu",
    "Cuda",
    "DTypeError",
    "Device",
    "DeviceError",
    "Dim",
    "Div",
    "Double",
    "Dropout",
    "Flatten",
    "Float",
    "Float32",
    "GeneralizedResidual",
    "Half",
    "Int",
    "LayerNorm",
    "Linear",
    "LogSoftmax",
    "Long",
    "MaxPool2D",
    "Meta",
    "Module",
    "Mps",
    "Mul",
    "MultiHeadAttention",
    "OnCpu",
    "OnCuda",
    "OnDevice",
    "Pinned",
    "ReLU",
    "Repeated",
    "Residual",
    "Sequential",
    "ShapeError",
    "SplitInto",
    "Sub",
    "Tensor",
    "ToDevice",
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderBlock",
    "TransformerEncoder",
    "TransformerEncoderBlock",
    "TypedNNError",
    "build",
    "choose_device",
    "to_device",
]
