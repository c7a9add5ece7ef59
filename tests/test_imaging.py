import numpy as np
import pytest
import pywt
from numpy.testing import assert_allclose

import fastsolve as fs
from fastsolve.imaging import Fourier, Pixels, Wavelet


@pytest.mark.parametrize("shape", [(256, 496), (37, 50), (1, 9), (1, 1), (100,), (6, 10, 3)])
@pytest.mark.parametrize("family", ["haar", "db4"])
def test_adjoints_and_orthonormal_rows(shape, family):
    rng = np.random.default_rng(0)
    mask, wavelet = rng.random(shape) < 0.7, Wavelet(shape, family, 5)
    for A in (
        wavelet,
        Pixels(mask),
        Fourier(mask),
        Pixels(mask) @ wavelet,
        Fourier(mask) @ wavelet,
    ):
        y, x = (rng.standard_normal(2 * size).view(complex) for size in A.shape)
        assert np.vdot(y, A @ x) == pytest.approx(np.vdot(A.H @ y, x), rel=1e-9)
        assert_allclose(A @ (A.H @ y), y, atol=1e-10)


@pytest.mark.parametrize("shape", [(8,), (16, 40), (72, 8), (8, 16, 24)])
@pytest.mark.parametrize("family", ["haar", "db2", "sym5", "coif3"])
@pytest.mark.filterwarnings("ignore:Level value")
def test_wavelets_match_pywavelets(shape, family):
    image = np.random.default_rng(0).standard_normal((*shape, 2)) @ [1, 1j]
    expected = pywt.coeffs_to_array(pywt.wavedecn(image, family, "periodization", 3))[0].ravel()
    wavelet = Wavelet(shape, family, 3)
    assert_allclose(wavelet.H @ image.ravel(), expected, atol=1e-12)
    assert_allclose(wavelet @ expected.real, image.real.ravel(), atol=1e-10)


def test_they_are_the_transforms_they_name():
    image = np.arange(64, dtype=np.uint8).reshape(8, 8)
    assert_allclose(
        Fourier(image < 9) @ image.ravel(), np.fft.fft2(image)[image < 9] / 8, atol=1e-12
    )
    assert_allclose(Pixels(image > 60) @ image.ravel(), [61, 62, 63])
    assert_allclose(Wavelet((8, 8)).H @ np.ones(64), 8 * (np.arange(64) == 0), atol=1e-12)


@pytest.mark.parametrize("sampling", [Pixels, Fourier])
@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_blocky_image_is_recovered(sampling, noise):
    rng = np.random.default_rng(0)
    image, mask = np.kron(rng.random((4, 7)), np.ones((8, 8))), rng.random((32, 56)) < 0.7
    mask[:4] = mask[:, :4] = True
    wavelet = Wavelet(image.shape, levels=3)
    A, y = sampling(mask) @ wavelet, sampling(mask) @ image.ravel()
    sigma = noise * np.linalg.norm(y)
    fit = fs.basis_pursuit(A, y, sigma)
    assert np.linalg.norm(A @ fit.coef - y) <= sigma + 1e-10
    assert_allclose(wavelet @ fit.coef, image.ravel(), atol=1e-3 + 10 * noise)


def test_bad_input():
    for make, message in [
        (lambda: Wavelet((8, 8), "bior2.2"), "orthogonal"),
        (lambda: Wavelet((8, 0)), "image_shape"),
        (lambda: Wavelet((8, 8), levels=40), "levels"),
        (lambda: Pixels([3, 5]), "mask"),
        (lambda: Fourier([False]), "mask"),
    ]:
        with pytest.raises(ValueError, match=message):
            make()
