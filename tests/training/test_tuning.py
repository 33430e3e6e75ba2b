"""Settings are chosen on held-out examples, and a run records the choice."""

import numpy as np
import pandas as pd
import pytest

import labfit
from labfit.data.folds import folds_of, size_of
from labfit.data.load import load
from labfit.events import Control, Notice
from labfit.training import tuning
from labfit.training.trained import Trained

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 2))


@pytest.fixture
def product(tmp_path, monkeypatch):
    """A table that only the flexible one of two quick candidates can learn."""
    candidates = [{tuning.STEPS: 100, tuning.BLEND: 1}, {tuning.STEPS: 200}]
    monkeypatch.setitem(tuning.CANDIDATES, "regression", candidates)
    pd.DataFrame(X).assign(y=X.prod(1)).to_csv(tmp_path / "product.csv", index=False)
    return tmp_path / "product.csv"


@pytest.mark.parametrize("rig", ["model", "sim:bench"])
def test_the_run_records_the_candidate_that_suits_the_data(product, tmp_path, rig):
    events = []
    options = {"control": Control([events.append]), "changes": {"in_loop.shots": 2}}
    result = labfit.train("table", rig, data=product, out=tmp_path / "run.h5", **options)
    chosen = Trained(result.run).recipe.training
    assert (chosen.steps, chosen.blend, chosen.tune) == (200, 0, False)
    assert any("chose training.steps = 200" in e.text for e in events if isinstance(e, Notice))
    assert result.score < result.baselines["linear"] / 2


@pytest.mark.parametrize("changes", [{"training.steps": 3000}, {"training.optimiser": "ridge"}])
def test_a_users_own_choice_is_kept(changes):
    recipe = labfit.Recipe.resolve("table", changes)
    assert tuning.prepared(recipe, changes) == recipe.changed({"training.tune": False})
    in_a_file = recipe.changed({"training.weight_decay": 0.5})
    assert not tuning.prepared(in_a_file, ()).training.tune


@pytest.mark.parametrize("kind", ["table", "series"])
def test_folds_hold_out_each_training_target_once_and_never_train_on_it(tmp_path, kind):
    frame = pd.DataFrame({"patient": np.arange(200) // 4, "a": X[:, 0], "y": X[:, 1]})
    frame[["a", "y"] if kind == "series" else frame.columns].to_csv(tmp_path / "a.csv", index=False)
    data = load(labfit.Recipe.resolve(kind, data=tmp_path / "a.csv").data)

    def targets(split):
        return set(split.targets[~np.isnan(split.targets)])

    folds = list(folds_of(data))
    assert sum(size_of(fold.validation) for fold in folds) == len(targets(data.train))
    for fold in folds:
        assert targets(fold.train) == targets(data.train) - targets(fold.validation)
        if kind == "table":
            is_held = np.isin(data.train.targets.ravel(), fold.validation.targets)
            assert not {*data.train.groups[is_held]} & {*data.train.groups[~is_held]}
