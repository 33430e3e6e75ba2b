"""A recipe's clock, planned for a rig that is given."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import labfit
from labfit.errors import SettingError
from labfit.rig.settings import Nominal
from labfit.training.plants.adapting import cells_on
from labfit.training.plants.clock import planned

RECIPES = st.sampled_from(["narma10", "digits"]).map(labfit.Recipe.find)
RATES, DELAYS = st.floats(10e6, 200e6), st.floats(4e-6, 100e-6)


@given(RECIPES, RATES, DELAYS)
def test_a_fibre_comes_out_a_few_nodes_longer_than_the_cycle(recipe, rate, delay):
    loop = Nominal(feedback="fixed", sample_rate=rate, delays=(delay,))
    new = planned(recipe, loop)
    assert cells_on(new, loop) % new.network.nodes == 0
    assert 1.5 <= (delay - new.network.period) / new.network.node_time <= 5
    assert 1 / 3 < new.network.nodes / recipe.network.nodes < 1.5
    assert planned(new, loop) == new


@given(RECIPES, RATES, st.lists(DELAYS, min_size=1, max_size=4))
def test_any_arms_can_play_a_built_in_recipe(recipe, rate, delays):
    loop = Nominal(sample_rate=rate, delays=tuple(delays))
    new = planned(recipe, loop)
    assert cells_on(new, loop) >= new.network.nodes
    assert max(delays) < 2 * new.network.period


def test_without_a_fibre_time_scales_with_the_neuron():
    loop = Nominal(feedback="host", delays=(), sample_rate=1e6, response_time=4e-6)
    network = planned(labfit.Recipe.find("narma10"), loop).network
    assert (network.nodes, network.node_time) == (50, pytest.approx(4e-6))
    assert network.delays == pytest.approx((188e-6, 212e-6, 216e-6))


def test_what_the_user_sets_is_never_changed():
    loop = Nominal(feedback="fixed", sample_rate=20e6, delays=(20.9e-6,))
    network = planned(labfit.Recipe.resolve("narma10", {"network.nodes": 60}), loop).network
    assert network.nodes == 60 and 19e-6 < network.period < 20.5e-6
    recipe = labfit.Recipe.resolve("narma10", {"network.node_time": "333.3 ns"})
    assert planned(recipe, loop) == recipe
    with pytest.raises(SettingError, match="must be a whole number"):
        cells_on(recipe, loop)
