"""Where CUDA's kernels differ from the CPU's. Names are torch's own, without the `_` of an in-place form."""

from typing import Final

from typednn._rules.patterns import pattern


def _each(names: str, *positions: int) -> dict[str, tuple[int, ...]]:
    return dict.fromkeys(names.split(), positions)


_POLYNOMIALS = " ".join(
    [f"special_{shift}chebyshev_polynomial_{kind}" for shift in ("", "shifted_") for kind in "tuvw"]
    + ["special_hermite_polynomial_h special_hermite_polynomial_he"]
    + ["special_laguerre_polynomial_l special_legendre_polynomial_p"]
)

# The positions of the arguments that may be a 0-dimensional CPU tensor, unless the op writes to them.
HOST_SCALARS: Final = {
    **_each("add sub rsub mul div floor_divide remainder fmod pow atan2 copysign hypot heaviside ldexp", 0, 1),
    **_each("__ilshift__ __irshift__", 1),
    **_each("eq ne lt le gt ge maximum minimum fmax fmin xlogy special_xlog1py special_zeta", 0, 1),
    **_each("bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift __lshift__ __rshift__", 0, 1),
    **_each(_POLYNOMIALS, 0, 1),
    **_each("logical_and logical_or logical_xor", 1),
    **_each("addcmul lerp masked_fill index_put", 2),
    **_each("index_fill", 3),
    **_each("where", 0, 1, 2),
}

# These 0-dimensional arguments may be on any GPU too, as torch reads or copies them first.
SCALARS_FROM_ANYWHERE: Final = {
    **_each("fill", 1),
    **_each("masked_fill index_put", 2),
    **_each("index_fill", 3),
    **_each("where", 1, 2),
}

# These have no kernel for integers.
FLOATING_PRODUCTS: Final = frozenset({"mm", "addmm", "bmm", "baddbmm", "addbmm", "mv", "addmv", "dot", "vdot"})
# The same for all the functions that end in such a kernel.
NO_INTEGERS: Final = pattern(
    rf"({'|'.join(FLOATING_PRODUCTS)})_?|matmul|linalg_multi_dot|(bi)?linear|inner|tensordot|local_response_norm"
    r"|conv(_transpose)?\dd|(max|avg)_pool\dd(_with_indices)?"
)


def _names(*lines: str) -> frozenset[str]:
    return frozenset(" ".join(lines).split())


_16_BITS = _names("float16 bfloat16")
_BRAIN_FLOAT = _names("bfloat16")
_FLOAT8 = _names("float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz")
# The element types of the first argument that only the CPU has a kernel for, after the kernel's name in CUDA's error.
MISSING_KERNELS: Final = {
    "igamma": ("igamma_cuda", _16_BITS),
    "igammac": ("igammac_cuda", _16_BITS),
    "histc": ("histc", _16_BITS | {"bool"}),
    "mul": ("mul_cuda", _FLOAT8 | _names("uint16 uint32 uint64")),
    **dict.fromkeys(("mm", "addmm"), ("addmm_cuda", _FLOAT8)),
    "native_dropout": ("fused_dropout", _names("bool uint8 int8 int16 int32 int64 complex64 complex128")),
    "upsample_bicubic2d": ("upsample_bicubic2d_out_frame", _names("uint8")),
    **dict.fromkeys(
        ("upsample_bilinear2d", "_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa"),
        ("upsample_bilinear2d_out_frame", _names("uint8")),
    ),
    "_amp_foreach_non_finite_check_and_unscale": ("_amp_foreach_non_finite_check_and_unscale_cuda", _BRAIN_FLOAT),
    # torchvision's
    "nms": ("nms_kernel", _BRAIN_FLOAT),
    "deform_conv2d": ("deformable_im2col", _BRAIN_FLOAT),
    **{
        name: (f"{name}_forward_kernel", _BRAIN_FLOAT) for name in _names("roi_align roi_pool ps_roi_align ps_roi_pool")
    },
}
# These take integers or 16 bits on CUDA, and not on the CPU. The wider set adds those that take only the 16 bits.
WHOLE_ON_CUDA: Final = _names("abs median nanmedian max_unpool2d max_unpool3d")
WIDER_ON_CUDA: Final = _names(
    *WHOLE_ON_CUDA,
    "multilabel_margin_loss_forward rrelu_with_noise _standard_gamma _standard_gamma_grad _sample_dirichlet binomial",
    "polar",
)
# CUDA keeps the numbers that these are given in float32, so one that overflows float16 is no error.
WIDE_NUMBERS_ON_CUDA: Final = _names("add sub rsub clamp clamp_min clamp_max hardtanh hardtanh_backward")
# The CPU keeps `channels_last` through these, and CUDA does not.
CONTIGUOUS_ON_CUDA: Final = _names(
    "reflection_pad2d reflection_pad3d replication_pad2d replication_pad3d",
    "pixel_shuffle pixel_unshuffle channel_shuffle",
)

# What `torch.use_deterministic_algorithms` refuses on CUDA alone, and the kernel's name in the error.
NOT_DETERMINISTIC: Final = {
    **{
        name: f"{name.lstrip('_')}_cuda"
        for name in _names(
            "_adaptive_avg_pool2d_backward _adaptive_avg_pool3d_backward adaptive_max_pool2d_backward",
            "avg_pool3d_backward max_pool3d_with_indices_backward fractional_max_pool2d_backward",
            "fractional_max_pool3d_backward grid_sampler_2d_backward grid_sampler_3d_backward index_reduce",
        )
    },
    **{
        name: f"{name.lstrip('_')}_out_cuda"
        for name in _names(
            "reflection_pad1d_backward reflection_pad3d_backward upsample_linear1d_backward",
            "upsample_bilinear2d_backward upsample_trilinear3d_backward",
            "upsample_bicubic2d_backward _upsample_bilinear2d_aa_backward _upsample_bicubic2d_aa_backward",
        )
    },
    "_ctc_loss_backward": "ctc_loss_backward_gpu",
    # These only with some arguments.
    "nll_loss2d_forward": "nll_loss2d_forward_out_cuda_template",
    "_embedding_bag_backward": "embedding_bag_backward_cuda_max",
    "histc": "_histc_cuda with floating point input",
    "bincount": "_bincount_cuda",
    **dict.fromkeys(("median", "nanmedian"), "median CUDA with indices output"),
    "put": "put_",
    "scatter": "scatter_reduce_cuda_kernel",
    "scatter_reduce": "scatter_reduce_cuda_prod_",
    # torchvision's
    "_deform_conv2d_backward": "compute_grad_input",
    **{
        f"_{name}_backward": f"{name}_backward_kernel" for name in _names("roi_align roi_pool ps_roi_align ps_roi_pool")
    },
}

# Elementwise on the CPU like the others, but no argument may be a scalar left there.
NO_HOST_SCALARS: Final = _names(
    "gcd lcm nextafter igamma igammac gammainc gammaincc logaddexp logaddexp2 clamp_min clamp_max isin normal",
    "mse_loss l1_loss huber_loss smooth_l1_loss binary_cross_entropy",
)
# These take only tensors on the CPU.
HOST_ONLY: Final = _names("pin_memory histogram histogramdd")
# Public functions under the name of the op that they are.
SYNONYMS: Final = {
    **dict.fromkeys(("__matmul__", "__rmatmul__"), "matmul"),
    **dict.fromkeys(("__pow__", "__rpow__", "square"), "pow"),
    **{name: f"linalg_{name}" for name in ("vecdot", "multi_dot", "vector_norm", "matrix_norm")},
}

# What autocast does to the floating-point arguments of an op. Other ops are left alone, or are made of these.
AUTOCAST_TO_16_BITS: Final = _names(
    "_convolution convolution conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d prelu",
    "addmm addmv addr matmul einsum mm mv linalg_vecdot linear addbmm baddbmm bmm chain_matmul linalg_multi_dot",
    "lstm gru rnn_tanh rnn_relu lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell scaled_dot_product_attention",
    "_thnn_fused_lstm_cell _thnn_fused_gru_cell",
)
AUTOCAST_TO_32_BITS: Final = _names(
    "acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan pow softplus",
    "layer_norm native_layer_norm rms_norm group_norm frobenius_norm nuclear_norm norm cosine_similarity",
    "dist pdist cdist renorm logsumexp linalg_matrix_sqrth",
    "poisson_nll_loss cosine_embedding_loss nll_loss nll_loss2d hinge_embedding_loss kl_div l1_loss smooth_l1_loss",
    "huber_loss mse_loss margin_ranking_loss multilabel_margin_loss soft_margin_loss triplet_margin_loss",
    "multi_margin_loss binary_cross_entropy_with_logits",
    "upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_linear1d upsample_bilinear2d",
    "upsample_trilinear3d upsample_bicubic2d _upsample_bilinear2d_aa _upsample_bicubic2d_aa",
    "_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d",
)
# These give float32 unless the call names a `dtype`.
AUTOCAST_RESULT_32_BITS: Final = _names(
    "prod softmax log_softmax cumprod cumsum sum linalg_vector_norm linalg_matrix_norm"
)
AUTOCAST_TO_WIDEST: Final = _names(
    "addcdiv addcmul atan2 bilinear cross dot vdot grid_sampler index_put tensordot scatter_add"
)
AUTOCAST_REFUSES: Final = _names("binary_cross_entropy")
# What these give under autocast depends on the way that they take.
MADE_OF_AUTOCAST_OPS: Final = _names(
    "matrix_power cross_entropy interpolate normalize softmin gumbel_softmax __rtruediv__ __rdiv__ special_softmax",
    "arccos arcsin local_response_norm lp_pool1d lp_pool2d lp_pool3d pairwise_distance multilabel_soft_margin_loss",
    "gaussian_nll_loss kl_div triplet_margin_with_distance_loss ctc_loss",
)
