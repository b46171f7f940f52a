import torch

from tests.rules.harness import call
from tests.rules.samples.views import both


def lettered(*terms):
    """Draws a tensor for each term, with a size for each letter."""

    def draw(r):
        sizes = {letter: r.randint(1, 5) for letter in sorted(set("".join(terms)))} | {"1": 1, "3": 3}
        return call(*(r.tensor(r.near([sizes[letter] for letter in term], 0.1)) for term in terms))

    return draw


def matmul(r):
    return lettered(r.choice(["k", "nk", "bnk", "a1nk", "abnk"]), r.choice(["k", "km", "bkm", "1km", "abkm"]))(r)


def tensordot(r):
    terms, dims = r.choice([(("abc", "bcd"), 2), (("ab", "bc"), 1), (("abc", "cad"), ([0, -1], [1, 0]))])
    # torch sums an axis of size 1 on its own, which changes what element types it takes.
    args, _ = lettered(*terms)(r)
    return call(*(x.float() for x in args), dims=dims)


EQUATIONS = {
    "bij,bjk->bik": ("bij", "bjk"),
    "bhqd, bhkd -> bhqk": ("bhqd", "bhkd"),
    "...ij,...jk->...ik": ("abij", "bjk"),
    "i...j,j": ("iabj", "j"),
    "kj,ji": ("kj", "ji"),
    "ii->i": ("ii",),
    "ii": ("ii",),
    "i,j->ij": ("i", "j"),
    "...i->i": ("abi",),
    "bn,anm,bm->ba": ("bn", "anm", "bm"),
    "ij->k": ("ij",),
    "ij,jk": ("ij",),
}


def einsum(r):
    equation, terms = r.choice(list(EQUATIONS.items()))
    dtype = r.choice([torch.float32, torch.float64, torch.int64])
    operands = [x.to(dtype) for x in lettered(*terms)(r)[0]]
    if equation == "kj,ji" and r.chance(0.5):
        operands = [r.tensor((2, 3), dtype), r.tensor((3, 4), torch.float64)]
        operands = [x if x.is_floating_point() else x.long() for x in operands]
    return call(equation, *operands) if r.chance(0.7) else call(equation, operands)


def cross(r):
    args, _ = lettered("a3b", "a3b")(r)
    return call(*args, **r.maybe(dim=r.choice([1, 1, -2, 0])))


def adding(name):
    return [*both(name), f"Tensor.{name}_"]


SAMPLES = [
    (both("matmul"), matmul),
    (both("mm"), lettered("nk", "km")),
    (both("bmm"), lettered("bnk", "bkm")),
    (both("mv"), lettered("nk", "k")),
    (both("dot vdot"), lettered("k", "k")),
    (both("outer ger"), lettered("n", "m")),
    (adding("addmm"), lambda r: lettered(r.choice(["m", "nm"]), "nk", "km")(r)),
    (adding("addmv"), lettered("n", "nk", "k")),
    (adding("baddbmm"), lambda r: lettered(r.choice(["1m", "bnm"]), "bnk", "bkm")(r)),
    (both("addbmm"), lettered("nm", "bnk", "bkm")),
    (both("inner"), lambda r: lettered(r.choice(["", "k", "abk"]), r.choice(["k", "ck"]))(r)),
    (["torch.tensordot"], tensordot),
    (both("kron"), lambda r: call(r.tensor(), r.tensor())),
    (both("cross"), cross),
    (["torch.cdist"], lambda r: lettered(r.choice(["nk", "bnk"]), r.choice(["mk", "bmk"]))(r)),
    (both("trace"), lettered("nm")),
    (["torch.einsum"], einsum),
]
