"""Gradient checks and delay planning, for whole recipes."""

import pytest

import labfit
from labfit.events import Control
from labfit.rig.settings import Nominal
from labfit.training.plants.adapting import cells_on
from labfit.training.recipe import Recipe, built_in
from labfit_calibration.store import calibrate_to_file


@pytest.mark.parametrize("name", built_in())
def test_gradients_of_every_built_in_recipe(name):
    assert labfit.check_gradients(name).max_relative_error < 1e-6


def test_gradients_are_checked_on_a_calibrations_twin(tmp_path):
    path, nominal = tmp_path / "twin.h5", Recipe.find("digits").nominal()
    calibrate_to_file("sim:harsh:3", nominal, path, Control())
    on_twin = labfit.check_gradients("digits", calibration=path)
    assert on_twin.passed and on_twin.errors != labfit.check_gradients("digits").errors


@pytest.mark.parametrize("name", built_in())
def test_recipe_survives_being_written_and_read(name):
    recipe = Recipe.find(name)
    assert Recipe.from_toml(recipe.to_toml()) == recipe


def test_default_rig_is_never_real_hardware():
    with pytest.raises(labfit.LabFitError, match="rig"):
        Recipe.resolve("digits", {"rig": "bench.toml"})


def test_planning_improves_on_poor_delays():
    period = Recipe.find("narma10").network.period
    changes = {"network.delays": [f"{share * period} s" for share in (0.1, 0.2, 1.9)]}
    changes |= {"training.optimiser": "ridge", "training.steps": 10}
    plan = labfit.plan_delays("narma10", trials=6, changes=changes)
    assert plan.score < 0.8 * plan.own_score
    assert plan.fibre_lengths[0] == pytest.approx(plan.delays[0] * 2.04e8, rel=0.002)
    assert Recipe.resolve("narma10", plan.changes).network.delays == pytest.approx(plan.delays)


def test_planning_for_a_rig_keeps_its_fibres_and_finds_a_cycle_that_it_can_play():
    plan = labfit.plan_delays("digits", "sim:bench", trials=4, changes={"training.steps": 50})
    assert plan.delays == Nominal().delays
    cells = cells_on(Recipe.resolve("digits", plan.changes), Nominal())
    assert cells == round(plan.period * 40e6)


def test_planning_refuses_an_unknown_preset():
    with pytest.raises(labfit.LabFitError, match="bnech"):
        labfit.plan_delays("digits", "sim:bnech")


def test_cycle_must_be_whole_samples_on_a_rig():
    with pytest.raises(labfit.LabFitError, match=r"network.node_time: .* whole number"):
        cells_on(Recipe.find("digits"), Nominal(sample_rate=33.333e6))
