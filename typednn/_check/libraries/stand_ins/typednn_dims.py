"""typednn's ready-made type variables."""

from typednn._check.libraries.stand_ins import typing

MODULES = ("typednn.dims",)

L, Batch, D2 = typing.Literal, typing.TypeVarTuple("Batch"), typing.TypeVar("D2")
A, B, C, D, E, F, G, H, I, J, K, M = map(typing.TypeVar, "ABCDEFGHIJKM")  # noqa: E741
N, O, P, Q, R, S, T, U, V, W, X, Y, Z = map(typing.TypeVar, "NOPQRSTUVWXYZ")  # noqa: E741
