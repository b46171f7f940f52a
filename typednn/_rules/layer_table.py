"""Which constructor argument each type parameter of a layer stands for.

The plugin reads it from arguments to types and `build` from types to arguments, so it imports no torch.
Each entry lists the type parameters in order, as the name of the argument and its default.
Combinators are not here: their type parameters are their parts.
"""

from typing import Final

REQUIRED: Final = ...

_NORM: Final = {"device": None, "num_features": REQUIRED, "dtype": None}
_BLOCK: Final = {"device": None, "width": REQUIRED, "heads": REQUIRED, "hidden": REQUIRED}
_STACK: Final = {**_BLOCK, "layers": REQUIRED, "dtype": None}
_CONVOLUTION: Final = {
    "device": None,
    "in_channels": REQUIRED,
    "out_channels": REQUIRED,
    "kernel_size": REQUIRED,
    "stride": 1,
    "padding": 0,
    "dilation": 1,
    "dtype": None,
    "groups": 1,
}
_POOL: Final = {
    "kernel_size": REQUIRED,
    "stride": None,
    "padding": 0,
    "dilation": 1,
    "return_indices": False,
    "ceil_mode": False,
}
_RECURRENT: Final = {
    "device": None,
    "input_size": REQUIRED,
    "hidden_size": REQUIRED,
    "dtype": None,
    "num_layers": 1,
    "bidirectional": False,
    "batch_first": False,
}

TYPE_ARGUMENTS: Final[dict[str, dict[str, object]]] = {
    "Linear": {"device": None, "in_features": REQUIRED, "out_features": REQUIRED, "dtype": None},
    "Embedding": {"device": None, "num_embeddings": REQUIRED, "embedding_dim": REQUIRED, "dtype": None},
    "Bias1D": {**_NORM},
    "Bias2D": {**_NORM},
    "Conv1D": {**_CONVOLUTION},
    "Conv2D": {**_CONVOLUTION},
    "ConvTranspose2D": {**_CONVOLUTION, "output_padding": 0},
    "RMSNorm": {"device": None, "normalized_shape": REQUIRED, "dtype": None},
    "GroupNorm": {"device": None, "num_groups": REQUIRED, "num_channels": REQUIRED, "dtype": None},
    "LayerNorm": {"device": None, "normalized_shape": REQUIRED, "dtype": None},
    "BatchNorm": {**_NORM},
    "BatchNorm1D": {**_NORM},
    "BatchNorm2D": {**_NORM},
    "MultiHeadAttention": {"device": None, "width": REQUIRED, "heads": REQUIRED, "dtype": None},
    "TransformerEncoderBlock": {**_BLOCK, "dtype": None},
    "TransformerDecoderBlock": {**_BLOCK, "dtype": None},
    "TransformerEncoder": {**_STACK},
    "TransformerDecoder": {**_STACK},
    "Transformer": {**_STACK, "decoder_layers": None},
    "ReLU": {},
    "GELU": {},
    "Dropout": {},
    "LogSoftmax": {"dim": None},
    "Flatten": {"start_dim": 1, "end_dim": -1},
    "MaxPool2D": {**_POOL},
    "MinPool2D": {**_POOL},
    "AvgPool2D": {"kernel_size": REQUIRED, "stride": None, "padding": 0, "ceil_mode": False},
    "AdaptiveAvgPool2D": {"output_size": REQUIRED},
    "Reshape": {"shape": REQUIRED},
    "Upsample": {"size": None, "scale_factor": None, "mode": "nearest"},
    "Softmax": {"dim": None},
    "PReLU": {"device": None, "num_parameters": 1, "dtype": None},
    "LSTM": {**_RECURRENT, "proj_size": 0},
    "GRU": {**_RECURRENT},
    "SiLU": {},
    "LeakyReLU": {},
    "Sigmoid": {},
    "Tanh": {},
    "Sin": {},
    "Cos": {},
    "Ln": {},
    "Exp": {},
    "Square": {},
    "Sqrt": {},
    "Abs": {},
    "Identity": {},
    "GlobalAvgPool": {},
    "GlobalMaxPool": {},
    "GlobalMinPool": {},
}
