"""Small random distortions of examples, so that training never sees the same one twice."""

from typing import Any

import numpy as np

from labfit.compiled import kernel
from labfit.data.dataset import Values


def distort(
    images: Values,
    shape: tuple[int, int],
    rng: np.random.Generator,
    rotation: float,
    scale: float,
    shear: float,
    shift: float,
    fill: float,
) -> Values:
    """Give each of `images` (batch, rows·columns) its own affine map about its centre.

    Draws are uniform within ± `rotation` degrees, ± `scale` (a share, on each axis), ± `shear`
    (a slope) and ± `shift` pixels. `fill` is the value of the background.
    """
    rows, columns = shape
    if images.shape[1:] != (rows * columns,):
        raise ValueError(f"images of shape {images.shape} are not {rows} by {columns}")
    reach = np.array([np.radians(rotation), scale, scale, shear, shift, shift])
    draws = rng.uniform(-1, 1, (len(images), 6)) * reach
    result = np.empty(images.shape, np.float32)
    _warp(np.ascontiguousarray(images, np.float32), rows, columns, draws, float(fill), result)
    return result


@kernel
def _warp(
    images: Values, rows: int, columns: int, draws: Values, fill: float, result: Values
) -> None:
    single, pixels, width = np.float32, rows * columns, columns + 3
    # A border of background, and positions clamped onto it, spare the loops any branch.
    padded = np.full((rows + 3) * width, fill, np.float32)
    down = (np.arange(pixels) // columns - (rows - 1) / 2).astype(np.float32)
    across = (np.arange(pixels) % columns - (columns - 1) / 2).astype(np.float32)
    corner = np.empty(pixels, np.uint32)
    below, right = np.empty(pixels, np.float32), np.empty(pixels, np.float32)
    one, line = np.uint32(1), np.uint32(width)
    for n in range(len(images)):
        for row in range(rows):
            source, target = images[n, row * columns :], padded[(row + 1) * width + 1 :]
            for column in range(columns):
                target[column] = source[column]
        angle, zoom_y, zoom_x, shear, shift_y, shift_x = draws[n]
        cos, sin = np.cos(angle), np.sin(angle)
        yy, yx = single(cos * (1 + zoom_y)), single(-sin * (1 + zoom_y))
        xy, xx = (
            single((sin + shear * cos) * (1 + zoom_x)),
            single((cos - shear * sin) * (1 + zoom_x)),
        )
        y0, x0 = single((rows + 1) / 2 + shift_y), single((columns + 1) / 2 + shift_x)
        for p in range(pixels):
            y = min(max(y0 + yy * down[p] + yx * across[p], single(0)), single(rows + 1))
            x = min(max(x0 + xy * down[p] + xx * across[p], single(0)), single(columns + 1))
            top, left = np.floor(y), np.floor(x)
            corner[p] = np.int32(top * single(width) + left)
            below[p], right[p] = y - top, x - left
        for p in range(pixels):
            i = corner[p]
            upper = padded[i] + right[p] * (padded[i + one] - padded[i])
            lower = padded[i + line] + right[p] * (padded[i + line + one] - padded[i + line])
            result[n, p] = upper + below[p] * (lower - upper)


def nudge(
    images: Values, shape: tuple[int, int], rng: np.random.Generator, share: float, fill: float
) -> Values:
    """Move a `share` of the images by one pixel: up, down, left or right."""
    result = images.reshape(-1, *shape).copy()
    ways = rng.choice(5, len(images), p=[share / 4] * 4 + [1 - share])
    turned = result.swapaxes(1, 2)
    for way, view in enumerate((result, result[:, ::-1], turned, turned[:, ::-1])):
        moved = np.flatnonzero(ways == way)
        view[moved, 1:], view[moved, 0] = view[moved, :-1], fill
    return result.reshape(images.shape)


def patch(
    images: Values, targets: Values, shape: tuple[int, int], rng: np.random.Generator, share: float
) -> tuple[Values, Values]:
    """CutMix: a `share` of the images take a rectangle from the image before, and their targets
    mix in proportion to its area. Its sides are 15% to 65% of the image's.
    """
    sides = (rng.uniform(0.15, 0.65, (len(images), 2)) * shape).astype(np.int64)
    sides *= rng.random((len(images), 1)) < share
    corners = (rng.random(sides.shape) * (shape - sides + 1)).astype(np.int64)
    given = np.ascontiguousarray(images, np.float32).reshape(-1, *shape)
    _paste(given, corners, corners + sides, result := given.copy())
    areas = (sides.prod(1) / given[0].size).astype(targets.dtype)[:, None, None]
    return result.reshape(images.shape), targets + areas * (np.roll(targets, 1, 0) - targets)


@kernel
def _paste(images: Values, starts: Any, ends: Any, result: Values) -> None:
    for n in range(len(images)):
        for row in range(starts[n, 0], ends[n, 0]):
            for column in range(starts[n, 1], ends[n, 1]):
                result[n, row, column] = images[n - 1, row, column]


def warp(signals: Values, rng: np.random.Generator, reach: float) -> Values:
    """Move the start, the thirds and the end of each signal (batch, samples) by its own shift,
    of rms `reach` as a share of the length. Beyond its ends a signal stays level.
    """
    count, samples = signals.shape
    shifts = reach * (0.8 * rng.standard_normal((count, 1)) + 0.6 * rng.standard_normal((count, 4)))
    t = np.linspace(0, 1, samples)
    hats = np.maximum(1 - np.abs(3 * t - np.arange(4)[:, None]), 0)
    places = (np.clip(t + shifts @ hats, 0, 1) * (samples - 1)).astype(np.float32)
    before = np.minimum(places.astype(np.int32), samples - 2)
    flat = before + samples * np.arange(count)[:, None]
    left, right = signals.take(flat), signals.take(flat + 1)
    return np.asarray(left + (places - before) * (right - left), np.float32)


def blend(
    inputs: Values, targets: Values, rng: np.random.Generator, share: float
) -> tuple[Values, Values]:
    """Replace a `share` of centred examples by sums of three, with random weights of norm 1.

    The sums have the examples' covariances, and keep only what is linear in their relation.
    """
    count = round(share * len(inputs))
    weights = rng.standard_normal((3, count, 1, 1), np.float32)
    weights /= np.sqrt(np.square(weights).sum(0))
    members = rng.integers(len(inputs), size=(3, count))
    x, y = (np.concatenate([(weights * v[members]).sum(0), v[count:]]) for v in (inputs, targets))
    return x, y
