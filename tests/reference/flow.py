"""The motion that `denoise` follows. Shifts are arrays of row, column and (x, y).

A cell's equations are a matrix of 2 x 3: those of least squares, and their right side.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage

from reference.arrays import Plane

SAMPLES = 32
MAX_SHIFT = 256


def _tiles(values: Plane, size: int, fill: float) -> Plane:
    """Indexed by tile row, tile column and place in the tile."""
    rims = [(0, -side % size) for side in values.shape[:2]] + [(0, 0)] * (values.ndim - 2)
    padded = np.pad(values, rims, constant_values=fill)
    rows, columns, *rest = padded.shape
    tiles = padded.reshape(rows // size, size, columns // size, size, *rest).swapaxes(1, 2)
    return tiles.reshape(rows // size, columns // size, size * size, *rest)


def _reduced(plane: Plane, size: int) -> Plane:
    tiles = _tiles(plane, size, np.nan)[: len(plane) // size, : plane.shape[1] // size]
    known = np.isfinite(tiles).sum(axis=2)
    return np.where(known, np.nansum(tiles, axis=2) / np.maximum(known, 1), np.nan)


def _enlarged(shifts: Plane, cells: tuple[int, ...]) -> Plane:
    places = (np.indices(cells) - 1.5) / 4
    parts = [ndimage.map_coordinates(shifts[..., i], places, None, 1, "nearest") for i in (0, 1)]
    return np.stack(parts, axis=-1)


def _less(equations: Plane, shifts: Plane) -> Plane:
    rest = equations.copy()
    rest[..., 2] -= np.einsum("...ij,...j", equations[..., :2], shifts)
    return rest


def _trace(equations: Plane) -> Plane:
    trace: Plane = equations[..., :1, :1] + equations[..., 1:, 1:2]
    return trace


def _votes(equations: Plane) -> Plane:
    return equations / (1 + 0.1 * _trace(equations))


def _pooled(equations: Plane, weights: list[float]) -> Plane:
    for axis in 0, 1:
        equations = ndimage.correlate1d(equations, weights, axis, mode="constant")
    return equations


def _solved(equations: Plane, variance: Plane | float) -> Plane:
    damping = 1 / np.asarray(variance)[..., None, None] + 1e-4 * _trace(equations)
    return np.linalg.solve(equations[..., :2] + damping * np.eye(2), equations[..., 2:])[..., 0]


def _judged(
    equations: Plane, unrest: Plane, least: float, most: float, old: float, new: float
) -> tuple[Plane, Plane]:
    seen = np.sum(_solved(equations, most) ** 2, axis=-1)
    shifts = _solved(equations, least + old * unrest + new * seen)
    return shifts, 0.75 * unrest + 0.25 * np.minimum(np.sum(shifts**2, axis=-1), most)


@dataclass
class Level:
    scale: int
    now: Plane
    then: Plane
    cells: tuple[int, ...]
    noise: tuple[float, float]  # the gain and floor of the frame's pixels, at low frequencies
    memory: dict[str, Any]

    def forget(self) -> None:
        regions = [-(-side // 4) for side in self.cells]
        self.memory.update(shifts=np.zeros((*self.cells, 2)), whole=np.zeros(2))
        self.memory.update(unrest=np.float64(1), unrests=np.full(regions, 0.05))

    def variance(self, level: Plane) -> Plane:
        return (self.noise[0] * np.maximum(level, 0) + self.noise[1]) / self.scale**2

    def patches(self, shifts: Plane) -> tuple[Plane, Plane]:
        """Of each cell: its 4 x 4 pixels, and the 6 x 6 that were there. NaN if not inside."""
        rows, columns = np.indices(self.cells)[..., None, None] * 4
        down, across = np.indices((6, 6)) - 1

        def at(plane: Plane, y: Plane, x: Plane) -> Plane:
            padded = np.pad(plane, 1, constant_values=np.nan)
            y, x = np.clip(y, -1, len(plane)) + 1, np.clip(x, -1, plane.shape[1]) + 1
            values: Plane = padded[y.astype(int), x.astype(int)]
            return values

        (x, y), (right, lower) = np.divmod(np.moveaxis(shifts, -1, 0)[..., None, None], self.scale)
        right, lower = right / self.scale, lower / self.scale
        then = sum(
            at(self.then, rows + down + y + i, columns + across + x + j) * high * wide
            for i, high in enumerate((1 - lower, lower))
            for j, wide in enumerate((1 - right, right))
        )
        top, left, (height, width) = rows + y - 1, columns + x - 1, self.then.shape
        outside = (top < 0) | (left < 0) | (top + 6 >= height) | (left + 6 >= width)
        now = at(self.now, rows + down, columns + across)[..., 1:5, 1:5]
        return now, np.where(outside, np.nan, then)

    def rescale(self, shifts: Plane) -> float:
        """0 if the past is of no use."""
        places = [np.arange(1, 2 * SAMPLES, 2) * side // (2 * SAMPLES) for side in self.cells]
        now, then = (each[np.ix_(*places)] for each in self.patches(shifts))
        level = then[..., 1:5, 1:5].mean(axis=(2, 3))
        voting = (level > 0) & (level**2 > self.variance(level)) & (np.ptp(now, axis=(2, 3)) > 0)
        changes = now.mean(axis=(2, 3))[voting] / level[voting] - 1
        doubt = self.variance(level[voting]) / level[voting] ** 2 / 4
        changes -= np.clip(changes, -doubt, doubt)
        change = float(np.median(changes)) if voting.any() else 0.0
        return 1 + change**3 / (change**2 + 0.005**2) if -0.75 <= change <= 3 else 0

    def equations(self, start: Plane, rescale: float) -> Plane:
        """For each cell's whole shift."""
        now, then = self.patches(start)
        then = then * rescale
        down, across = np.asarray(np.gradient(then, self.scale, axis=(2, 3)))
        down, across, then = (each[..., 1:5, 1:5] for each in (down, across, then))
        columns = np.stack([across, down, now - then])
        sums: Plane = np.einsum("irc...,jrc...->rcij...", columns[:2], columns).sum(axis=(4, 5))
        misfit: Plane = (columns[2] ** 2).sum(axis=(2, 3)) / 16
        variance: Plane = self.variance(then.sum(axis=(2, 3)) / 16) + 0.1 * misfit
        variance = variance[..., None, None] + 0.0006 * self.scale**2 * _trace(sums)
        return np.nan_to_num(_less(sums / np.where(variance > 1e-30, variance, np.nan), -start))

    def followed(self, start: Plane, rescale: float) -> dict[str, Any]:
        """What is to be remembered."""
        last, reach = self.memory, 1 if self.scale == 2 else self.scale
        expected = 0.25 * (last["shifts"] - last["whole"])
        of_cells = _less(self.equations(start, rescale), expected)
        of_regions = _tiles(_votes(of_cells), 4, 0).sum(axis=2)

        drift = 0.98 * last["whole"]
        of_all = _less(_votes(of_regions).sum(axis=(0, 1)), drift)
        change, unrest = _judged(of_all, last["unrest"], 0.001 * reach, 9 * reach, 0.5, 0.2)
        whole = np.clip(drift + change, -MAX_SHIFT, MAX_SHIFT)

        around = _less(_pooled(of_regions, [0.3, 1, 0.3]), whole)
        own, unrests = _judged(around, last["unrests"], 0.002 * reach, reach, 1.2, 0.08)
        shifts = whole + _enlarged(own, self.cells)

        around = _less(_pooled(of_cells, [0.2, 0.7, 1, 0.7, 0.2]), shifts)
        rows, columns = np.indices(self.cells) // 4
        shifts += _solved(around, 0.0015 * reach + 0.4 * unrests[rows, columns]) + expected
        shifts = np.clip(shifts, -MAX_SHIFT, MAX_SHIFT)
        return {"shifts": shifts, "whole": whole, "unrest": unrest, "unrests": unrests}


def find(
    now: Plane, then: Plane | None, noise: tuple[float, float], memory: dict[str, Any]
) -> tuple[Plane, float]:
    """The shift of each 8 x 8 pixels, and the factor for the past: 0 if it is to be forgotten."""
    levels: list[Level] = []
    planes = [now, now if then is None else then]
    for scale in 2, 8, 32:
        if scale == 2 or min(now.shape) // scale >= 16:
            planes = [_reduced(each, min(scale, 4)) for each in planes]
            cells = tuple(-(-side // (4 * scale)) for side in now.shape)
            own = memory.setdefault(f"level {scale}", {})
            levels.append(Level(scale, planes[0], planes[1], cells, noise, own))

    finest, coarser = levels[0], None
    rescale = 0 if then is None else finest.rescale(finest.memory["shifts"])
    for level in reversed(levels):
        if then is not None:
            start = level.memory["shifts"] if coarser is None else _enlarged(coarser, level.cells)
            rescale = level.rescale(start) if level is finest else rescale
        if rescale:
            found = level.followed(start, rescale)
            if level is finest:
                far = np.linalg.norm(found["shifts"] - start, axis=-1, keepdims=True) > 0.5
                found = level.followed(np.where(far, found["shifts"], start), rescale)
            level.memory.update(found)
        else:
            level.forget()
        coarser = level.memory["shifts"]
    return finest.memory["shifts"], rescale
