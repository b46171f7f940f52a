"""The parts of results that a rule may leave unknown though it was told everything, and why."""

# The parts, the ops without their namespace, and the reason.
VAGUE = [
    (
        "size",
        "__getitem__ where masked_select nonzero argwhere bincount unique unique_consecutive one_hot repeat_interleave",
        "One size depends on the values in a tensor.",
    ),
    ("shape", "arange", "With a fractional step, rounding decides the length."),
    ("shape", "tril_indices triu_indices", "The count has no formula in symbolic sizes."),
    ("shape rank dtype", "from_numpy", "The samples do not describe arrays."),
    ("shape dtype device", "pack_padded_sequence pad_packed_sequence", "`PackedSequence.to` does not change the type."),
    (
        "dtype",
        "bincount huber_loss binary_cross_entropy_with_logits solve_triangular",
        "Back ends differ on which of two element types wins.",
    ),
    (
        "dtype",
        "irfft irfft2 irfftn hfft hfft2 hfftn view_as_real stft",
        "Complex numbers have no element type in the rules.",
    ),
]


def vague_parts(name):
    short = name.partition(".")[2]
    return {part for parts, names, _ in VAGUE if short in names.split() for part in parts.split()}
