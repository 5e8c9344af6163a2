"""Linear algebra, complex tensors and Fourier transforms."""

import copy

from tests.table import Case, exactly, floats

SQUARE, TALL, WIDE, X = floats(2, 3, 3), floats(4, 3), floats(2, 4), floats(3, 5)


def positive(torch, a):
    return a @ a.mT + torch.eye(3)


def factorised(torch, a):
    """What the signs of the vectors do not change."""
    u, s, vh = torch.linalg.svd(a, full_matrices=False)
    return u * u, s, u @ vh, torch.linalg.qr(a), torch.linalg.pinv(a)


def symmetric(torch, a):
    a = positive(torch, a)
    values, vectors = torch.linalg.eigh(a)
    factor = torch.linalg.cholesky(a)
    solved = torch.linalg.solve_triangular(factor, a, upper=False, left=False)
    return values, vectors * vectors, factor, solved, torch.logdet(a), a.inverse()


def arithmetic(torch, a, b):
    z, w = torch.complex(a, b), torch.exp(1j * a) + 2
    return z * w - b, z / w, z.abs(), torch.angle(z), z @ w.mH, z**2, w.log(), 1 - z


def rearranged(torch, a, b):
    z = torch.zeros(3, 5, dtype=torch.cfloat)
    z[1:] = torch.polar(a * a, b)[:2]
    z.view(-1)[0] = 2j
    z *= a
    joined = torch.cat([z, z.t()[:3, :1]], 1)
    return joined, z.sum(0), z[:, [1, 0]].imag, torch.einsum("ij,kj", z, z)


def complex_values(torch):
    z = torch.tensor([[1 + 2j, -0.5j], [3, 4.25 - 1j]])
    return repr(z), repr(z[0, 0]), z.dtype, repr(z.tolist()), repr(copy.deepcopy(z).numpy())


def transforms(torch, x):
    fft = torch.fft
    half = fft.rfft2(x, norm="ortho")
    back = fft.irfft2(half, x.shape), fft.irfft(half, 6), fft.hfft(half, 4, 0)
    return half, *back, fft.fftshift(fft.fft(x, 8)), fft.ifftn(half), fft.fftfreq(5)


def spectrogram(torch, x):
    window = torch.hann_window(8)
    spectra = torch.stft(x, 8, 3, window=window, return_complex=True)
    return spectra, torch.istft(spectra * spectra.abs(), 8, 3, window=window, length=20)


CASES = [
    Case(
        "solve",
        lambda torch, a, b: (torch.linalg.solve(positive(torch, a), b), a.det()),
        SQUARE,
        X,
        order=2,
        tolerance=2e-4,
    ),
    Case("singular", lambda torch, a: a.inverse(), exactly([[1, 2], [2, 4]])),
    Case("singular determinant", lambda torch, a: a.det(), exactly([[1, 2], [2, 4]])),
    Case("not positive", lambda torch, a: torch.linalg.cholesky(-positive(torch, a)), SQUARE),
    Case("symmetric", symmetric, SQUARE, tolerance=2e-4),
    Case("tall", factorised, TALL, tolerance=2e-4),
    Case("wide", factorised, WIDE, tolerance=2e-4),
    Case(
        "least squares",
        lambda torch, a, b: torch.linalg.lstsq(a, b)[::2],
        TALL,
        floats(4),
        tolerance=2e-4,
    ),
    Case("components", lambda torch, a: torch.pca_lowrank(a.detach(), 3)[1], TALL, tolerance=2e-4),
    Case(
        "vander", lambda torch, a: (torch.vander(a[0].detach()), torch.linalg.vander(a, N=4)), TALL
    ),
    Case("norms", lambda torch, a: [torch.linalg.norm(a, p) for p in (None, "nuc", 2, -1)], TALL),
    Case("numpy's names", lambda torch, a: torch.linalg.norm(a, axis=1, keepdims=True), TALL),
    Case(
        "eigenvalues",
        lambda torch, a: torch.linalg.eigvals(a).abs().sum(-1),
        SQUARE,
        tolerance=2e-4,
    ),
    Case("powers", lambda torch, a: (a.matrix_power(3), a.matrix_exp()), SQUARE, tolerance=2e-4),
    Case("complex arithmetic", arithmetic, X, X),
    Case("complex views", rearranged, X, X),
    Case("complex values", complex_values),
    Case("complex sort", lambda torch, x: torch.complex(x, x).sort(), X),
    Case("transforms", transforms, X),
    Case("spectrogram", spectrogram, floats(2, 20), tolerance=2e-4),
]
