"""`torch.linalg`, and the older spellings of its functions under `torch.` and `Tensor.`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from typednn._rules.broadcasting import broadcast
from typednn._rules.checks import require_axes, require_shape, tensors_in
from typednn._rules.op import Op, entries, functions_and_methods, input_dtype, renamed, run_rule, scalars_allowed
from typednn._rules.ops import axis_order, products
from typednn._rules.ops.nn_parts import all_alike, floats_alike, floats_kept
from typednn._rules.ops.reductions import of_floats, reduced, summed_dtype
from typednn._rules.pointwise import on_floats
from typednn._rules.sizes import ANY_SIZE, Size, Undecidable, as_size, differ, simpler
from typednn._rules.structs import replace
from typednn._rules.values import (
    ANY_RUN,
    INT32,
    INT64,
    Each,
    Shape,
    TensorValue,
    fixed,
    has_rank,
    misshapen,
)

_WHO: Final = "linear algebra"


def matrices(input: TensorValue) -> tuple[Shape, Size, Size]:
    """The batch, rows and columns of a stack of matrices."""
    shape = require_axes(_WHO, input, 0, 2)
    rows, columns = fixed(shape[-2:])
    return shape[:-2], rows, columns


def square(input: TensorValue) -> Shape:
    batch, rows, columns = matrices(input)
    if differ(rows, columns):
        raise misshapen(input, "which is not square", "pass square matrices")
    return (*batch, simpler(rows, columns), simpler(rows, columns))


def _smaller(left: Size, right: Size) -> Size:
    return min(left, right) if isinstance(left, int) and isinstance(right, int) else left if left == right else ANY_SIZE


def per_square(input: TensorValue) -> Shape:
    return square(input)[:-2]


def per_matrix(input: TensorValue) -> Shape:
    return matrices(input)[0]


def eigenvalues(input: TensorValue) -> Shape:
    return square(input)[:-1]


def singular_values(input: TensorValue) -> Shape:
    batch, rows, columns = matrices(input)
    return (*batch, _smaller(rows, columns))


def flipped(input: TensorValue) -> Shape:
    batch, rows, columns = matrices(input)
    return (*batch, columns, rows)


def _either(choice: object, when_true: Size, when_false: Size) -> Size:
    return when_true if choice is True else when_false if choice is False else ANY_SIZE


def svd(input: TensorValue, full_matrices: object) -> tuple[Shape, ...]:
    batch, rows, columns = matrices(input)
    rank = _smaller(rows, columns)
    left, right = (_either(full_matrices, size, rank) for size in (rows, columns))
    return (*batch, rows, left), (*batch, rank), (*batch, right, columns)


def old_svd(input: TensorValue, some: object, compute_uv: object) -> tuple[Shape, ...]:
    full = True if compute_uv is False else not some if compute_uv is True and isinstance(some, bool) else None
    left, values, right = svd(input, full)
    return left, values, (*right[:-2], right[-1], right[-2])


def qr(input: TensorValue, mode: object) -> tuple[Shape, ...]:
    batch, rows, columns = matrices(input)
    inner = rows if mode == "complete" else _smaller(rows, columns) if mode in ("reduced", "r") else ANY_SIZE
    q = (0,) if mode == "r" else (*batch, rows, inner) if isinstance(mode, str) else (ANY_RUN,)
    return q, (*batch, inner, columns)


def lu(input: TensorValue, pivot: object) -> tuple[Shape, ...]:
    batch, rows, columns = matrices(input)
    rank = _smaller(rows, columns)
    return (*batch, rows, rows) if pivot is True else (ANY_RUN,), (*batch, rows, rank), (*batch, rank, columns)


def solved_matrices(A: TensorValue, B: TensorValue, left: object = True) -> Shape:
    system, (batch, rows, columns) = square(A), matrices(B)
    if isinstance(left, bool):
        wanted = (ANY_RUN, system[-1], ANY_SIZE) if left else (ANY_RUN, ANY_SIZE, system[-1])
        require_shape(f"solving with {A.label}", B, wanted)
    batches = (replace(x, shape=shape, title=f"the batch of {x.label}") for x, shape in ((A, system[:-2]), (B, batch)))
    return (*broadcast(*batches), rows, columns)


def solved(A: TensorValue, B: TensorValue, left: object) -> Shape:
    """`B` is a stack of vectors if its shape is that of `A` without the last axis, and otherwise of matrices."""
    vectors = square(A)[:-1]
    if B.rank == 1:
        require_shape(f"solving with {A.label}", B, vectors[-1:])
        return vectors
    if not has_rank(vectors):
        raise Undecidable
    if B.rank == len(vectors) and not any(map(differ, B.sizes, fixed(vectors))):
        if ANY_SIZE in (*B.shape, *vectors):
            raise Undecidable
        return vectors
    return solved_matrices(A, B, left)


def matrix_norm(input: TensorValue, dim: object, keepdim: object) -> Shape:
    if dim == (-2, -1):
        input = replace(input, shape=require_axes("a matrix norm", input, 0, 2))
    return reduced(input, dim, keepdim)


def dotted(x: TensorValue, y: TensorValue, dim: int) -> Shape:
    return reduced(TensorValue(shape=broadcast(x, y), title=f"{x.label} with {y.label}"), dim, False)


def chained(tensors: tuple[TensorValue, ...]) -> Shape:
    if len(tensors) < 2:
        raise Undecidable
    shape = require_shape("multi_dot", tensors[0], (ANY_SIZE, ANY_SIZE), (ANY_SIZE,))
    for x in tensors[1:]:
        inner = fixed(shape)[-1] if shape else ANY_SIZE
        shape = (*shape[:-1], *fixed(require_shape("multi_dot", x, (inner, ANY_SIZE), (inner,)))[1:])
    return shape


def powers(x: TensorValue, N: object) -> Shape:
    shape = require_axes("vander", x, 0, 1)
    return (*shape, shape[-1] if N is None else as_size(N))


def _several(
    signature: str, fields: str, shapes: Callable[..., tuple[Shape, ...]], dtypes: tuple[object, ...] = ()
) -> Op:
    """An op with named results. In `dtypes`, `...` stands for the element type of the arguments."""
    names = tuple(fields.split())

    def shape(**arguments: object) -> Each | None:
        parts = run_rule(shapes, arguments)
        return Each(parts, names) if isinstance(parts, tuple) else None

    def dtype(**arguments: object) -> Each:
        own = floats_alike(**arguments)
        return Each(tuple(own if part is ... else part for part in dtypes or (...,) * len(names)), names)

    return Op(signature, shape, dtype, several=True)


def _with_info(input: TensorValue) -> tuple[Shape, ...]:
    return square(input), per_square(input)


def _eigen(input: TensorValue) -> tuple[Shape, ...]:
    return eigenvalues(input), square(input)


def _signed(input: TensorValue) -> tuple[Shape, ...]:
    return per_square(input), per_square(input)


def _factored(input: TensorValue) -> tuple[Shape, ...]:
    batch, rows, columns = matrices(input)
    return (*batch, rows, columns), singular_values(input)


def _ranks(input: TensorValue, **arguments: object) -> Shape:
    batch = TensorValue(shape=per_matrix(input), title=f"the batch of {input.label}")
    return broadcast(batch, *tensors_in(arguments.values()))


def _complex(input: TensorValue) -> None:
    floats_kept(input)


_SETTINGS: Final = "input, *settings, **others"
_SQUARE: Final = Op(_SETTINGS, square, floats_kept)
_DETERMINANT: Final = Op("input", per_square, floats_kept)
_SLOGDET: Final = _several("input", "sign logabsdet", _signed)
_POWER: Final = Op("input, n", square, input_dtype)
_NORM: Final = Op("input, ord=None, dim=None, keepdim=False, *, dtype=None", reduced, of_floats("a norm"))

OPS: Final[dict[str, tuple[Op, ...]]] = {
    **entries("linalg", "inv cholesky matrix_exp", _SQUARE),
    **functions_and_methods("inverse cholesky cholesky_inverse matrix_exp", _SQUARE),
    "linalg.det": (_DETERMINANT,),
    **functions_and_methods("det logdet", _DETERMINANT),
    "linalg.slogdet": (_SLOGDET,),
    **functions_and_methods("slogdet", _SLOGDET),
    "linalg.matrix_power": (_POWER,),
    **functions_and_methods("matrix_power", _POWER),
    "linalg.pinv": (Op(_SETTINGS, flipped, floats_kept),),
    **functions_and_methods("pinverse", Op("input, rcond=0", flipped, floats_kept)),
    "linalg.inv_ex": (_several(_SETTINGS, "inverse info", _with_info, (..., INT32)),),
    "linalg.cholesky_ex": (_several(_SETTINGS, "L info", _with_info, (..., INT32)),),
    "linalg.eigh": (_several(_SETTINGS, "eigenvalues eigenvectors", _eigen),),
    "linalg.eig": (_several("input", "eigenvalues eigenvectors", _eigen, (None, None)),),
    "linalg.eigvalsh": (Op(_SETTINGS, eigenvalues, floats_kept),),
    "linalg.eigvals": (Op("input", eigenvalues, _complex),),
    "linalg.svd": (_several("input, full_matrices=True, *, driver=None", "U S Vh", svd),),
    **functions_and_methods("svd", _several("input, some=True, compute_uv=True", "U S V", old_svd)),
    "linalg.svdvals": (Op("input, *, driver=None", singular_values, floats_kept),),
    "linalg.qr": (_several("input, mode='reduced'", "Q R", qr),),
    "linalg.lu": (_several("input, *, pivot=True", "P L U", lu),),
    "linalg.lu_factor": (_several("input, *, pivot=True", "LU pivots", _factored, (..., INT32)),),
    **functions_and_methods("geqrf", _several("input", "a tau", _factored)),
    "linalg.matrix_rank": (Op(_SETTINGS, _ranks, on_floats(_WHO, INT64)),),
    "linalg.cond": (Op("input, p=None", per_matrix, floats_kept),),
    "linalg.solve": (Op("A, B, *, left=True", solved, floats_alike),),
    "linalg.solve_triangular": (Op("A, B, *, upper, left=True, unitriangular=False", solved_matrices),),
    **functions_and_methods(
        "cholesky_solve",
        Op("input, input2, upper=False", renamed(solved_matrices, A="input2", B="input"), floats_alike),
    ),
    **entries("linalg", "norm vector_norm", _NORM),
    "linalg.matrix_norm": (
        Op("input, ord=None, dim=(-2, -1), keepdim=False, *, dtype=None", matrix_norm, of_floats("a norm")),
    ),
    "linalg.matmul": products.OPS["torch.matmul"],
    "linalg.cross": (replace(products.OPS["torch.cross"][0], signature="input, other, *, dim=-1"),),
    "linalg.diagonal": (
        replace(axis_order.OPS["torch.diagonal"][0], signature="input, *, offset=0, dim1=-2, dim2=-1"),
    ),
    "linalg.vecdot": (Op("x, y, *, dim=-1", dotted, floats_alike, scalars_allowed),),
    "linalg.multi_dot": (Op("tensors", chained, all_alike),),
    "linalg.vander": (Op("x, *, N=None", powers, renamed(summed_dtype, input="x")),),
}
