import torch

from tests.rules.harness import call
from tests.rules.samples.nn_activations import names


def spellings(listed):
    return names("torch", listed) + names("Tensor", listed)


def wide(x):
    """Most of linear algebra has no 16-bit kernels, but autocast may widen the input, so the rules allow it."""
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x


def square(rng, size=None):
    """Mostly a stack of identity matrices, which every decomposition takes."""
    size = size or rng.randint(2, 4)
    x = wide(rng.floats(rng.near((*rng.shape(0, 2), size, size))))
    return x if x.dim() < 2 else torch.eye(*x.shape[-2:]).expand(x.shape).contiguous().to(x)


def matrix(rng):
    return wide(rng.floats(rng.shape(1, 4)))


def system(rng, vectors=False):
    left = square(rng, 3)
    shapes = [(3, 2), (*left.shape[:-2], 3, 4), (2, 3, 2), (2, 2)] + [(3,), left.shape[:-1]] * vectors
    return left, rng.floats(rng.choice(shapes))


def norm(rng):
    shape = rng.shape(1)
    return call(rng.floats(shape), **rng.maybe(dim=rng.axis(shape), keepdim=True, dtype=torch.float64))


def vecdot(rng):
    shape = rng.shape(2)
    return call(rng.floats(shape), rng.floats(rng.near(shape)), **rng.maybe(dim=rng.axis(shape)))


def multi_dot(rng):
    shapes = [rng.choice([(2, 3), (3,)]), rng.choice([(3, 4), (3, 4), (2, 4)]), rng.choice([(4, 5), (4,)])]
    return call([rng.floats(shape) for shape in shapes])


def signal(rng):
    return rng.floats(tuple(rng.randint(2, 6) for _ in range(rng.randint(1, 3))))


def along_one(rng):
    x = signal(rng)
    return call(x, **rng.maybe(n=rng.randint(2, 7), dim=rng.axis(x.shape)))


def along_several(rng):
    lengths = (rng.choice([-1, 3, 4]), rng.randint(2, 7))
    x = signal(rng)
    dims = rng.choice([(0, 1), (-1, -2), (0, -1) if x.dim() > 1 else (0, 1)])
    return call(x, **rng.maybe(s=lengths, dim=dims))


TRANSFORMS = names("fft", "fft ifft rfft irfft hfft ihfft")

SAMPLES = [
    (
        names("linalg", "inv cholesky matrix_exp det slogdet inv_ex cholesky_ex eigh eig eigvalsh eigvals")
        + spellings("inverse cholesky cholesky_inverse matrix_exp det logdet slogdet"),
        lambda rng: call(square(rng)),
    ),
    (["linalg.matrix_power", *spellings("matrix_power")], lambda rng: call(square(rng), 2)),
    (
        names("linalg", "pinv svdvals lu lu_factor matrix_rank cond") + spellings("pinverse geqrf"),
        lambda rng: call(matrix(rng)),
    ),
    (["linalg.svd"], lambda rng: call(matrix(rng), **rng.maybe(full_matrices=False))),
    (spellings("svd"), lambda rng: call(matrix(rng), **rng.maybe(some=False, compute_uv=False))),
    (["linalg.qr"], lambda rng: call(matrix(rng), **rng.maybe(mode=rng.choice(["complete", "r"])))),
    (["linalg.solve"], lambda rng: call(*system(rng, vectors=True))),
    (["linalg.solve_triangular"], lambda rng: call(*system(rng), upper=True, **rng.maybe(left=False))),
    (spellings("cholesky_solve"), lambda rng: call(*reversed(system(rng)))),
    (names("linalg", "norm vector_norm"), norm),
    (["linalg.matrix_norm"], lambda rng: call(matrix(rng), **rng.maybe(keepdim=True, dim=(0, 1)))),
    (["linalg.matmul"], lambda rng: call(*system(rng, vectors=True))),
    (["linalg.cross"], lambda rng: call(rng.floats((2, 3)), rng.floats(rng.choice([(2, 3), (1, 3), (2, 4)])))),
    (["linalg.diagonal"], lambda rng: call(matrix(rng), **rng.maybe(offset=1))),
    (["linalg.vecdot"], vecdot),
    (["linalg.multi_dot"], multi_dot),
    (["linalg.vander"], lambda rng: call(signal(rng).float(), **rng.maybe(N=3))),
    (TRANSFORMS, along_one),
    ([name + suffix for name in TRANSFORMS for suffix in "2n"], along_several),
    (["torch.view_as_real"], lambda rng: call(rng.tensor(dtype=torch.float32).to(torch.complex64))),
    (["torch.view_as_complex"], lambda rng: call(rng.tensor(rng.near((*rng.shape(), 2)), torch.float32))),
    (["torch.complex", "torch.polar"], lambda rng: call(rng.floats(shape := rng.shape()), rng.floats(rng.near(shape)))),
    (["torch.cartesian_prod"], lambda rng: call(*(rng.tensor(rng.shape(1, 1)) for _ in range(rng.randint(1, 3))))),
    (
        ["torch.stft"],
        lambda rng: call(
            rng.tensor((*rng.shape(0, 2), rng.randint(9, 20)), torch.float32),
            n_fft := rng.randint(4, 8),
            return_complex=rng.chance(0.8),
            **rng.maybe(hop_length=3, center=False, onesided=False, window=rng.tensor((n_fft,), torch.float32)),
        ),
    ),
    (names("fft", "fftshift ifftshift"), lambda rng: call(signal(rng), **rng.maybe(dim=-1))),
    (
        names("fft", "fftfreq rfftfreq"),
        lambda rng: call(rng.randint(1, 7), **rng.maybe(dtype=torch.float64, device=rng.device)),
    ),
]
