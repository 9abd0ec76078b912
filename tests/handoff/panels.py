"""Frames whose MTF, NPS and response are known from formulas."""

import numpy as np
from scipy import optimize, special

PITCH = 0.2


def edge(angle_deg, blurs=((1, 0.8),), shape=(160, 200), offset=0.3, bend=0):
    """From 0 to 1 along the rows. `blurs` are Gaussians, as a share and a sigma in pixels, and each
    pixel is the mean over its square."""
    y, x = np.indices(shape) - (np.array(shape)[:, None, None] - 1) / 2
    x = x - offset - bend * (2 * y / shape[0]) ** 2
    cos, sin = np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))
    nodes, weights = np.polynomial.legendre.leggauss(5)
    within = (cos * nodes[:, None] + sin * nodes).ravel() / 2
    grid = np.linspace(-400, 400, 1601) ** 3 / 400**2  # finest at the edge
    profile = sum(
        share * special.ndtr((grid[:, None] + within) / sigma) @ np.outer(weights, weights).ravel()
        for share, sigma in blurs
    )
    return np.interp(cos * x - sin * y, grid, profile / 4)


def true_mtf(per_mm, angle_deg, blurs=((1, 0.8),)):
    f, angle = np.asarray(per_mm) * PITCH, np.radians(angle_deg)
    blur = sum(share * np.exp(-2 * (np.pi * sigma * f) ** 2) for share, sigma in blurs)
    return abs(blur * np.sinc(f * np.cos(angle)) * np.sinc(f * np.sin(angle)))


def true_mtf50(*edge_facts):
    return optimize.brentq(lambda f: true_mtf(f, *edge_facts) - 0.5, 0, 0.9 / PITCH)


def trend(shape):
    """A heel effect, and a fall towards the corners."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in shape), indexing="ij")
    return (1 + 0.1 * x - 0.06 * y) * np.exp(-0.08 * ((x - 0.2) ** 2 + y * y))


def spoil(frames, rng):
    """Dead and stuck pixels, a cluster, a column and a row."""
    shape, frames = frames.shape[-2:], frames.copy()
    frames[..., rng.random(shape) < 0.002] = 0
    frames[..., rng.random(shape) < 0.002] = 65535
    frames[..., 20:24, 30:35] = frames[..., shape[1] // 2 + 2] = frames[..., shape[0] // 3, :] = 0
    return frames


def coloured_noise(rng, shape, sigmas):
    """White noise of variance 1, blurred by Gaussians down and across."""
    v, u = np.meshgrid(np.fft.fftfreq(shape[-2]), np.fft.rfftfreq(shape[-1]), indexing="ij")
    transfer = np.exp(-2 * np.pi**2 * ((sigmas[0] * v) ** 2 + (sigmas[1] * u) ** 2))
    return np.fft.irfft2(np.fft.rfft2(rng.normal(size=shape)) * transfer, shape[-2:])
