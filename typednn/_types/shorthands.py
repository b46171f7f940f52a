"""`Float[D, B, W]` and its kin: a `Tensor` of one element type, with the sizes written directly."""

from typing import TYPE_CHECKING, Any, TypeAlias

from typing_extensions import TypeVar, TypeVarTuple, Unpack

from typednn._devices import Device
from typednn._dtypes import BF16, F16, F32, F64, I32, I64, U8, Boolean, Floating
from typednn._types.tensor import Tensor

__all__ = ["BFloat16", "Bool", "Byte", "Double", "Float", "Float32", "Half", "Int", "Long"]

if TYPE_CHECKING:
    On = TypeVar("On", bound=Device, default=Any)
    # The default lets a bare `Float` pass `--strict`. It is the plugin that makes `Float[D]` a scalar.
    Sizes = TypeVarTuple("Sizes", default=Unpack[tuple[Any, ...]])

    Float: TypeAlias = Tensor[On, Floating, tuple[*Sizes]]
    """A tensor of any floating type: `Float[D, B, W]`. `Float[D]` is a scalar, and a bare `Float` has any shape."""
    Float32: TypeAlias = Tensor[On, F32, tuple[*Sizes]]
    """A `torch.float32` tensor, written as `Float` is. The 16-bit floating types fit it too."""
    Double: TypeAlias = Tensor[On, F64, tuple[*Sizes]]
    """A `torch.float64` tensor, written as `Float` is."""
    Half: TypeAlias = Tensor[On, F16, tuple[*Sizes]]
    """A `torch.float16` tensor, written as `Float` is."""
    BFloat16: TypeAlias = Tensor[On, BF16, tuple[*Sizes]]
    """A `torch.bfloat16` tensor, written as `Float` is."""
    Long: TypeAlias = Tensor[On, I64, tuple[*Sizes]]
    """A `torch.int64` tensor, written as `Float` is."""
    Int: TypeAlias = Tensor[On, I32, tuple[*Sizes]]
    """A `torch.int32` tensor, written as `Float` is."""
    Byte: TypeAlias = Tensor[On, U8, tuple[*Sizes]]
    """A `torch.uint8` tensor, written as `Float` is."""
    Bool: TypeAlias = Tensor[On, Boolean, tuple[*Sizes]]
    """A `torch.bool` tensor, written as `Float` is."""

else:
    from typednn._types.hints import BFloat16, Bool, Byte, Double, Float, Float32, Half, Int, Long
