"""Split learning: part of a model runs with the party that owns the data, and only activations and gradients cross."""

from typednn.split._arguments import LAYERS
from typednn.split._batches import RemoteData, RemoteLabels, RemoteTensor
from typednn.split._clipping import clip_grad_norm_
from typednn.split._data import Data
from typednn.split._errors import PeerError, PeerLostError
from typednn.split._handles import RemoteModule, RemoteOptimizer
from typednn.split._owner import Owner
from typednn.split._peer import Peer, connect
from typednn.split._remote import Remote

__all__ = [
    "LAYERS",
    "Data",
    "Owner",
    "Peer",
    "PeerError",
    "PeerLostError",
    "Remote",
    "RemoteData",
    "RemoteLabels",
    "RemoteModule",
    "RemoteOptimizer",
    "RemoteTensor",
    "clip_grad_norm_",
    "connect",
]
