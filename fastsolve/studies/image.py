"""Wavelet recovery of an image from some of its pixels, and from some Fourier coefficients."""

import bisect
import functools
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from fastsolve import theory
from fastsolve.arrays import Floats
from fastsolve.extras import require
from fastsolve.inputs import checks
from fastsolve.montecarlo.fingerprint import Fingerprint
from fastsolve.montecarlo.sweep import sweep
from fastsolve.montecarlo.table import Table
from fastsolve.solvers.pursuit.api import basis_pursuit
from fastsolve.studies.shared import Report, estimates, exact, numbers, simulated

SAMPLINGS = "pixels", "Fourier"
_TOL = 1e-2  # the picture has stopped changing by then


@dataclass(frozen=True)
class Parameters:
    image: Annotated[Any, "a picture file or 2-D array; None is PyWavelets' cameraman"] = None
    share: Annotated[Any, "shares of the pixels or coefficients measured"] = (0.15, 0.3, 0.5)
    wavelet: Annotated[str, "the name of a PyWavelets wavelet"] = "haar"
    levels: Annotated[int, "levels of the wavelet transform"] = 5
    trials: Annotated[int, "random samplings of each share"] = 3


def _grey(image: Any) -> Floats:
    if image is None:
        image = require("pywt.data", "imaging").camera()[60:316, 8:504]
    elif np.ndim(image) == 0:
        with require("PIL.Image", "imaging").open(str(image)) as file:
            image = require("PIL.ImageOps", "imaging").exif_transpose(file).convert("F")
    pixels = checks.real_array(image, "image")
    checks.require_finite(pixels, "image")
    if pixels.ndim != 2 or min(pixels.shape) < 2 or not np.ptp(pixels):
        raise ValueError(
            f"image must be a 2-D array that is not constant, but has shape {pixels.shape}"
        )
    return pixels


def _psnr(image: Floats, guess: Floats) -> float:
    """In decibels, with the image's range as the peak; at most 200."""
    return float(-10 * np.log10(np.mean(((guess - image) / np.ptp(image)) ** 2) + 1e-20))


def recover(
    image: Floats, rng: Any, sampling: str, share: float, wavelet: str, levels: int, **_: Any
) -> tuple[Floats, Floats]:
    """The image with zeros for what was not measured, and its recovery."""
    from fastsolve import imaging

    priority = rng.exponential(size=image.shape)
    if (
        sampling == "Fourier"
    ):  # coarse wavelets lie at low frequencies, so those are drawn more often
        priority *= np.add.outer(*(np.fft.fftfreq(side) ** 2 for side in image.shape))
    mask = priority <= np.quantile(priority, share)
    sampler = imaging.Fourier(mask) if sampling == "Fourier" else imaging.Pixels(mask)
    synthesis, y = imaging.Wavelet(image.shape, wavelet, levels), sampler @ image.ravel()
    recovered = synthesis @ basis_pursuit(sampler @ synthesis, y, tol=_TOL).coef
    return sampler.rmatvec(y).real.reshape(image.shape), recovered.real.reshape(image.shape)


def trial(image: Floats, rng: Any, **cell: Any) -> dict[str, float]:
    return dict(
        zip(
            ("zero-filled", "recovered"),
            (_psnr(image, one) for one in recover(image, rng, **cell)),
            strict=True,
        )
    )


def _best_terms(p: Parameters, share: float) -> float:
    """The PSNR of the most terms that as many Gaussian measurements would recover."""
    from fastsolve import imaging

    image = _grey(p.image)
    synthesis = imaging.Wavelet(image.shape, p.wavelet, p.levels)
    terms = synthesis.rmatvec(image.ravel())
    kept = bisect.bisect(
        range(1, terms.size + 1),
        share * image.size,
        key=lambda s: theory.sparse_dimension(terms.size, s),
    )
    terms[np.argsort(-np.abs(terms))[kept:]] = 0.0
    return _psnr(image, (synthesis @ terms).reshape(image.shape))


def simulate(p: Parameters, **options: Any) -> Table:
    image, shares = _grey(p.image), numbers(p.share, "share", 1e-6, 1.0)
    _best_terms(p, shares[0])  # refuses a bad wavelet before any trial
    grid = {
        "sampling": SAMPLINGS,
        "share": shares,
        "wavelet": p.wavelet,
        "levels": p.levels,
        "picture": Fingerprint(image).digest,
    }
    return sweep(functools.partial(trial, image), grid, p.trials, **options)


def compare(p: Parameters, table: Table) -> Report:
    shares = numbers(p.share, "share")
    columns = {
        "share": exact(shares),
        "best terms": exact([_best_terms(p, one) for one in shares], ".1f"),
    }
    for sampling in SAMPLINGS:
        for metric in ("zero-filled", "recovered"):
            columns[f"{sampling}, {metric}"] = simulated(
                estimates(table, metric, sampling=sampling), ".1f"
            )
    return {f"PSNR in dB (standard error); {p.wavelet} wavelets, {p.levels} levels": columns}


def draw(p: Parameters, table: Table, figure: Any) -> None:
    image, shares = _grey(p.image), numbers(p.share, "share")
    share = shares[len(shares) // 2]
    figure.set_size_inches(10, min(max(14 * image.shape[0] / image.shape[1], 3) + 1.2, 14))
    axes = figure.subplot_mosaic([[".", "original", "original", "."], [0, 0, 1, 1], [2, 2, 3, 3]])
    pictures: dict[Any, tuple[str, Floats]] = {"original": ("Original", image)}
    for row, sampling in enumerate(SAMPLINGS):
        filled, recovered = table.replay(
            functools.partial(recover, image), 0, sampling=sampling, share=share
        )
        what = "the pixels" if sampling == "pixels" else "the Fourier coefficients"
        pictures[2 * row] = f"{share:.0%} of {what}: {_psnr(image, filled):.1f} dB", filled
        pictures[2 * row + 1] = f"Basis pursuit: {_psnr(image, recovered):.1f} dB", recovered
    for place, (title, picture) in pictures.items():
        axes[place].imshow(picture, "gray", vmin=image.min(), vmax=image.max())
        axes[place].set_title(title)
        axes[place].set_axis_off()
