"""The public names. Whatever is not listed here, or in a public submodule, is private."""

from typing import TYPE_CHECKING, Any, Final, TypeAlias

from typednn._build import build
from typednn._checked import checked
from typednn._devices import Chosen, Cpu, Cuda, Device, Meta, Mps, choose_device
from typednn._dtypes import BF16, F16, F32, F64, I32, I64, U8, Boolean, Floating
from typednn._errors import DeviceError, DTypeError, ShapeError, TypedNNError, WeightsError
from typednn._layers.activations import (
    ELU,
    GELU,
    GLU,
    Dropout,
    Identity,
    LeakyReLU,
    LogSoftmax,
    Mish,
    PReLU,
    ReLU,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Tanh,
)
from typednn._layers.attention import MultiHeadAttention
from typednn._layers.bias import Bias1D, Bias2D
from typednn._layers.branching import AddInto, GeneralizedResidual, Residual, SplitInto
from typednn._layers.cells import GRUCell, LSTMCell
from typednn._layers.containers import ModuleDict, ModuleList
from typednn._layers.convolution import Conv1D, Conv2D, Conv3D, ConvTranspose1D, ConvTranspose2D, ConvTranspose3D
from typednn._layers.elementwise import Abs, Cos, Exp, Ln, Sin, Sqrt, Square
from typednn._layers.embedding import Embedding, EmbeddingBag
from typednn._layers.instance_norm import InstanceNorm1D, InstanceNorm2D, InstanceNorm3D
from typednn._layers.linear import Linear
from typednn._layers.normalisation import (
    BatchNorm,
    BatchNorm1D,
    BatchNorm2D,
    BatchNorm3D,
    GroupNorm,
    LayerNorm,
    RMSNorm,
)
from typednn._layers.pooling import (
    AdaptiveAvgPool1D,
    AdaptiveAvgPool2D,
    AdaptiveAvgPool3D,
    AvgPool1D,
    AvgPool2D,
    AvgPool3D,
    GlobalAvgPool,
    GlobalMaxPool,
    GlobalMinPool,
    MaxPool1D,
    MaxPool2D,
    MaxPool3D,
    MinPool2D,
)
from typednn._layers.recurrent import GRU, LSTM, RNN
from typednn._layers.reshaping import Flatten, PixelShuffle, PixelUnshuffle, Reshape, Unflatten, Upsample
from typednn._layers.sequential import Repeated, Sequential
from typednn._layers.stock import to_torch
from typednn._layers.transformer import Transformer, TransformerDecoder, TransformerEncoder
from typednn._layers.transformer_blocks import TransformerDecoderBlock, TransformerEncoderBlock
from typednn._module import Module
from typednn._moves.pinned import Pinned
from typednn._moves.values import ToDevice, to_device
from typednn._summary import summary
from typednn._types.on_device import OnCpu, OnCuda, OnDevice
from typednn._types.shorthands import BFloat16, Bool, Byte, Double, Float, Float32, Half, Int, Long
from typednn._types.sizes import Add, Dim, Div, Mul, Sub
from typednn._types.tensor import Tensor
from typednn._weights.arrays import apply_weights, extract_weights
from typednn._weights.loading import load, load_copy
from typednn._weights.report import WeightsReport
from typednn._weights.saving import save

if not TYPE_CHECKING:
    from typednn._types.scripting import teach_torchscript

    teach_torchscript()

MYPY: Final = False
if TYPE_CHECKING:
    if not MYPY:
        # Other checkers cannot follow a move, and would keep a `Net[Cpu]` on the CPU. To them these are unknown.
        _unknown: Any = ...
        Chosen: TypeAlias = _unknown.Chosen
        Cpu: TypeAlias = _unknown.Cpu
        Meta: TypeAlias = _unknown.Meta
        Mps: TypeAlias = _unknown.Mps
        Cuda: TypeAlias = _unknown.Cuda
        Cuda = _unknown.Cuda  # Pyrefly subscripts no alias of Any.

__all__ = [
    "BF16",
    "ELU",
    "F16",
    "F32",
    "F64",
    "GELU",
    "GLU",
    "GRU",
    "I32",
    "I64",
    "LSTM",
    "RNN",
    "U8",
    "Abs",
    "AdaptiveAvgPool1D",
    "AdaptiveAvgPool2D",
    "AdaptiveAvgPool3D",
    "Add",
    "AddInto",
    "AvgPool1D",
    "AvgPool2D",
    "AvgPool3D",
    "BFloat16",
    "BatchNorm",
    "BatchNorm1D",
    "BatchNorm2D",
    "BatchNorm3D",
    "Bias1D",
    "Bias2D",
    "Bool",
    "Boolean",
    "Byte",
    "Chosen",
    "Conv1D",
    "Conv2D",
    "Conv3D",
    "ConvTranspose1D",
    "ConvTranspose2D",
    "ConvTranspose3D",
    "Cos",
    "Cpu",
    "Cuda",
    "DTypeError",
    "Device",
    "DeviceError",
    "Dim",
    "Div",
    "Double",
    "Dropout",
    "Embedding",
    "EmbeddingBag",
    "Exp",
    "Flatten",
    "Float",
    "Float32",
    "Floating",
    "GRUCell",
    "GeneralizedResidual",
    "GlobalAvgPool",
    "GlobalMaxPool",
    "GlobalMinPool",
    "GroupNorm",
    "Half",
    "Identity",
    "InstanceNorm1D",
    "InstanceNorm2D",
    "InstanceNorm3D",
    "Int",
    "LSTMCell",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "Ln",
    "LogSoftmax",
    "Long",
    "MaxPool1D",
    "MaxPool2D",
    "MaxPool3D",
    "Meta",
    "MinPool2D",
    "Mish",
    "Module",
    "ModuleDict",
    "ModuleList",
    "Mps",
    "Mul",
    "MultiHeadAttention",
    "OnCpu",
    "OnCuda",
    "OnDevice",
    "PReLU",
    "Pinned",
    "PixelShuffle",
    "PixelUnshuffle",
    "RMSNorm",
    "ReLU",
    "Repeated",
    "Reshape",
    "Residual",
    "Sequential",
    "ShapeError",
    "SiLU",
    "Sigmoid",
    "Sin",
    "Softmax",
    "Softplus",
    "SplitInto",
    "Sqrt",
    "Square",
    "Sub",
    "Tanh",
    "Tensor",
    "ToDevice",
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderBlock",
    "TransformerEncoder",
    "TransformerEncoderBlock",
    "TypedNNError",
    "Unflatten",
    "Upsample",
    "WeightsError",
    "WeightsReport",
    "apply_weights",
    "build",
    "checked",
    "choose_device",
    "extract_weights",
    "load",
    "load_copy",
    "save",
    "summary",
    "to_device",
    "to_torch",
]
