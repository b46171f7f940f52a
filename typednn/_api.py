"""The public names. Whatever is not listed here, or in a public submodule, is private."""

from typednn._build import build
from typednn._checked import checked
from typednn._devices import Chosen, Cpu, Cuda, Device, Meta, Mps, choose_device
from typednn._dtypes import BF16, F16, F32, F64, I32, I64, U8, Boolean
from typednn._errors import DeviceError, DTypeError, ShapeError, TypedNNError, WeightsError
from typednn._layers.activations import (
    GELU,
    Dropout,
    Identity,
    LeakyReLU,
    LogSoftmax,
    PReLU,
    ReLU,
    Sigmoid,
    SiLU,
    Softmax,
    Tanh,
)
from typednn._layers.attention import MultiHeadAttention
from typednn._layers.bias import Bias1D, Bias2D
from typednn._layers.branching import AddInto, GeneralizedResidual, Residual, SplitInto
from typednn._layers.containers import ModuleDict, ModuleList
from typednn._layers.convolution import Conv1D, Conv2D, ConvTranspose2D
from typednn._layers.elementwise import Abs, Cos, Exp, Ln, Sin, Sqrt, Square
from typednn._layers.embedding import Embedding
from typednn._layers.linear import Linear
from typednn._layers.normalisation import BatchNorm, BatchNorm1D, BatchNorm2D, GroupNorm, LayerNorm, RMSNorm
from typednn._layers.pooling import (
    AdaptiveAvgPool2D,
    AvgPool2D,
    GlobalAvgPool,
    GlobalMaxPool,
    GlobalMinPool,
    MaxPool2D,
    MinPool2D,
)
from typednn._layers.recurrent import GRU, LSTM
from typednn._layers.reshaping import Flatten, Reshape, Upsample
from typednn._layers.sequential import Repeated, Sequential
from typednn._layers.stock import to_torch
from typednn._layers.transformer import Transformer, TransformerDecoder, TransformerEncoder
from typednn._layers.transformer_blocks import TransformerDecoderBlock, TransformerEncoderBlock
from typednn._module import Module
from typednn._moves.pinned import Pinned
from typednn._moves.values import ToDevice, to_device
from typednn._summary.dry_run import summary
from typednn._types.on_device import OnCpu, OnCuda, OnDevice
from typednn._types.shorthands import BFloat16, Bool, Byte, Double, Float, Float32, Half, Int, Long
from typednn._types.sizes import Add, Dim, Div, Mul, Sub
from typednn._types.tensor import Tensor
from typednn._weights.arrays import apply_weights, extract_weights
from typednn._weights.loading import load, load_copy
from typednn._weights.saving import save
from typednn._weights.transfer import WeightsReport

__all__ = [
    "BF16",
    "F16",
    "F32",
    "F64",
    "GELU",
    "GRU",
    "I32",
    "I64",
    "LSTM",
    "U8",
    "Abs",
    "AdaptiveAvgPool2D",
    "Add",
    "AddInto",
    "AvgPool2D",
    "BFloat16",
    "BatchNorm",
    "BatchNorm1D",
    "BatchNorm2D",
    "Bias1D",
    "Bias2D",
    "Bool",
    "Boolean",
    "Byte",
    "Chosen",
    "Conv1D",
    "Conv2D",
    "ConvTranspose2D",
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
    "Exp",
    "Flatten",
    "Float",
    "Float32",
    "GeneralizedResidual",
    "GlobalAvgPool",
    "GlobalMaxPool",
    "GlobalMinPool",
    "GroupNorm",
    "Half",
    "Identity",
    "Int",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "Ln",
    "LogSoftmax",
    "Long",
    "MaxPool2D",
    "Meta",
    "MinPool2D",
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
