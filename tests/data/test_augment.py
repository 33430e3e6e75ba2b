import numpy as np
import pytest

from labfit.data.augment import blend, distort, nudge, patch, warp

SHAPE = (21, 31)
DOWN, ACROSS = (np.indices(SHAPE).reshape(2, -1) - [[10], [15]]).astype(np.float32)


def moved(**reach):
    """Where the pixels near the centre come from: bilinear sampling of a ramp is exact."""
    reach = {"rotation": 0, "scale": 0, "shear": 0, "shift": 0, "fill": 0} | reach
    ramps = (np.tile(ramp, (200, 1)) for ramp in (DOWN, ACROSS))
    y, x = (distort(r, SHAPE, np.random.default_rng(0), **reach).reshape(-1, *SHAPE) for r in ramps)
    return x + 1j * y


def test_no_distortion_changes_nothing():
    assert np.array_equal(moved()[0].ravel(), ACROSS + 1j * DOWN)


def test_each_distortion_fills_its_range():
    turned = moved(rotation=10)[:, 10, 20]
    assert np.abs(turned) == pytest.approx(5, abs=1e-4)
    assert np.abs(np.angle(turned, deg=True)).max() == pytest.approx(10, abs=0.3)
    assert np.ptp(moved(shift=2)[:, 10, 15].imag) == pytest.approx(4, abs=0.1)
    assert np.ptp(moved(scale=0.1)[:, 10, 20].real) == pytest.approx(1, abs=0.05)
    assert np.ptp(moved(shear=0.2)[:, 15, 15].real) == pytest.approx(2, abs=0.1)


def test_what_comes_from_outside_is_background():
    ones = np.ones((20, 21 * 31), np.float32)
    assert (distort(ones, SHAPE, np.random.default_rng(0), 0, 0, 0, 1e4, -0.25) == -0.25).all()


def test_a_nudge_moves_its_share_by_one_whole_pixel():
    ramps = np.tile(100 * DOWN + ACROSS, (2000, 1))
    nudged = nudge(ramps, SHAPE, np.random.default_rng(0), 0.6, np.nan)
    moves, counts = np.unique(np.nanmax(nudged - ramps, 1), return_counts=True)
    assert np.array_equal(np.nanmin(nudged - ramps, 1), np.nanmax(nudged - ramps, 1))
    assert list(moves) == [-100, -1, 0, 1, 100]
    assert counts / 2000 == pytest.approx([0.15, 0.15, 0.4, 0.15, 0.15], abs=0.03)
    assert set(np.isnan(nudged).sum(1)) == {0, *SHAPE}


def test_a_patch_brings_its_area_of_the_other_target():
    labels = np.arange(2000, dtype=np.float32) % 2
    images, targets = np.outer(labels, np.ones_like(DOWN)), np.stack([1 - labels, labels], -1)
    mixed, shares = patch(images, targets[:, None], SHAPE, np.random.default_rng(0), 0.3)
    assert shares[:, 0] == pytest.approx(np.c_[1 - mixed.mean(1), mixed.mean(1)], abs=1e-6)
    assert np.mean(mixed.mean(1) != labels) == pytest.approx(0.3, abs=0.03)
    assert np.array_equal(images.mean(1), labels)


def test_a_warp_moves_each_signal_by_its_reach():
    ramp = np.linspace(0, 1, 301, dtype=np.float32)
    shifts = warp(np.tile(ramp, (2000, 1)), np.random.default_rng(0), 0.05) - ramp
    assert shifts[:, [100, 200]].std(axis=0) == pytest.approx(0.05, rel=0.05)


def test_a_blend_keeps_a_linear_relation_and_weakens_any_other():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((5000, 1, 1), np.float32)
    mixed, y = blend(x, np.concatenate([2 * x, x**2 - 1], axis=2), rng, 1)
    assert y[..., :1] == pytest.approx(2 * mixed, abs=1e-5)
    assert mixed.std() == pytest.approx(1, abs=0.05)
    assert abs(np.corrcoef(mixed.ravel() ** 2, y[..., 1].ravel())[0, 1]) < 0.1
