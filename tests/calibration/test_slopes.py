"""The slopes that the fits use, against differences of fourth order with another step."""

import math
from dataclasses import replace

import numpy as np
import pytest

from labfit.model.blocks import Curve, Echo, Factor, Fibre, Filter
from labfit.model.loop import LoopModel
from labfit.model.parameters import changed, part
from labfit.rig.protocols import Trace
from labfit.shots.transfer import Arm, Transfer
from labfit_calibration.experiment import Take
from labfit_calibration.fitting.least_squares import POSITIVE, TIMES, Problem, slope
from labfit_calibration.twin.takes import Estimate, Takes

CELL = 25e-9


def every_block(substeps):
    fast = Filter((Factor(0.6 * CELL, 0.7),))
    loop = LoopModel(
        Filter(
            (Factor(6 * CELL, 0.4), Factor(7 * CELL, 0.9), Factor(8 * CELL)),
            (Factor(2 * CELL, 0.3),),
            echoes=(Echo(0.06, 9.6 * CELL),),
        ),
        delays=(40.3 * CELL, 55.7 * CELL),
        fibres=(Fibre(70.4 * CELL, 0.3),),
        pedestals=(0.02, -0.03),
        generator=fast,
        bias=Filter((Factor(0.9 * CELL),)),
        weights=fast,
        feedback=Filter((Factor(1.5 * CELL),), high_pass=5e4),
        driver=Filter((Factor(CELL, 0.8),), high_pass=3e4),
        curve=Curve(9.0, (-4.0, -2.0, 0.0, 1.0, 3.0, 4.0), (0.1, -0.1, 0.0, 0.0, 0.2, 0.1)),
        substeps=substeps,
    )
    arms = tuple(Arm(1.1, 0.03, -2.0, 2.0, 0.16, skew * CELL) for skew in (0.3, -0.2))
    transfer = Transfer(loop, v_pi=1.2, b_v_pi=1.3, arms=arms, gain=1.2, offset=0.03, b_skew=3e-9)
    return Estimate(transfer, (3.3 * CELL, 4.1 * CELL), (0.1, -0.2), (1.0, 0.97))


@pytest.mark.parametrize("substeps", [1, 2])
@pytest.mark.parametrize(("held_out", "tolerance"), [(0, 1e-6), (100, 1e-4)])
def test_slopes_by_every_number_of_every_block(substeps, held_out, tolerance):
    rng, at, errors = np.random.default_rng(0), every_block(substeps), {}

    def take():
        swings = {name: rng.uniform(-1, 1, 150).repeat(4) for name in ("J", "b", "M1", "M2")}
        return Take("", swings, Trace(rng.normal(0, 0.4, 1400), 1.0, 0.0, 0.0, CELL / 2.2))

    problem = Problem(Takes([take(), take()], CELL, (0.0, 0.0)).misfit, CELL)
    kinds = {"limit", "share", "high_pass", "damping", "skew", "delay", "gain", "null"}
    assert kinds <= {name.split(".")[-1] for name in at.free()}
    for name in at.free():
        value, positive = part(at, name), POSITIVE.search(name)
        step = 3e-4 * (CELL if TIMES.search(name) and not positive else 1)
        moves = (value * math.exp(k * step) if positive else value + k * step for k in range(-2, 3))
        misfits = [problem.misfit(changed(at, {name: moved})) for moved in moves]
        expected = np.tensordot([1, -8, 0, 8, -1], misfits, 1) / (12 * step)
        found = slope(replace(problem, held_out=held_out), at, misfits[2], [name])
        errors[name] = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    assert {name: error for name, error in errors.items() if not error < tolerance} == {}
