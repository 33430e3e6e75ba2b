"""Small random distortions of pictures, so that training never sees the same one twice."""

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
