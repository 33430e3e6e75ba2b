"""Repeats, subjects and counters must not flatter a score, nor hide a real input."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.leaks import SIGNALS, trial
from labfit.data.load import load, load_test
from labfit.data.new_inputs import read_inputs
from labfit.data.settings import DataSettings
from labfit.data.tables.overview import overview
from labfit.errors import LabFitError


@pytest.mark.parametrize("seed", range(10))
def test_noise_scores_no_better_than_sampling_explains(tmp_path, seed):
    found = trial(seed, "", tmp_path)
    assert max(found["network"], found["trees"]) < 0.5 + 3 * found["chance_error"]
    assert not found["inputs"] & {"subject", "counter"}


@pytest.mark.parametrize("seed", range(9))
def test_a_real_signal_is_learnt_and_real_inputs_are_kept(tmp_path, seed):
    found = trial(seed, SIGNALS[seed % 3], tmp_path)
    assert found["network"] > 0.85
    assert found["inputs"] >= set(SIGNALS)


@pytest.fixture
def table(save):
    def settings(cells, name="data.csv", kind="table", **more):
        text = pd.DataFrame(cells).to_csv(index=False)
        return DataSettings(kind=kind, path=save(text, name), **more)

    return settings


def roles(settings):
    return {column.name: column.role for column in overview(settings).columns}


rng = np.random.default_rng(0)
NOISE, OWNER = rng.normal(size=(6, 240)).round(4), np.repeat(np.arange(40), 6)
AGE, LABEL = rng.integers(18, 80, 240), rng.choice(["a", "b"], 240)
SWEPT = 1500 + np.arange(240)


@pytest.mark.parametrize(
    ("x", "y", "role"),
    [
        (AGE, AGE > 50, "input"),
        (AGE, AGE**2 / 7, "input"),
        (rng.integers(0, 100_000, 240), LABEL, "input"),
        (np.sort(NOISE[2]), np.sort(LABEL), "input"),
        (np.repeat(np.arange(20), 12), np.repeat(np.arange(20), 12) + NOISE[2] / 9, "input"),
        (SWEPT, np.sin(SWEPT / 9), "input"),
        (SWEPT, np.sort(NOISE[2]), "left out"),
        (SWEPT, np.sort(LABEL), "left out"),
        (1.7e9 + np.abs(NOISE[2]).cumsum(), np.sort(LABEL), "left out"),
        (np.r_[1001:1121, 2001:2121], np.sort(LABEL), "left out"),
        (OWNER, OWNER > 19, "group"),
        (OWNER, NOISE[2, OWNER] + NOISE[3] / 3, "group"),
        ([f"m{i}" for i in OWNER], LABEL[OWNER], "group"),
        ([f"m{i * 3 // 4}" for i in range(240)], LABEL, "group"),
    ],
)
def test_values_decide_what_a_column_is(table, x, y, role):
    assert roles(table({"x": x, "a": NOISE[0], "b": NOISE[1], "y": y}))["x"] == role


def test_a_named_group_stays_in_one_split_even_in_a_sorted_copy(table):
    columns = {"site": np.arange(240) % 8, "a": NOISE[0], "b": NOISE[1], "y": LABEL}
    data = load(table(columns, group="Site"))
    sites = [set(split.groups) for split in (data.train, data.validation, data.test)]
    assert (sum(map(len, sites)), len(set.union(*sites))) == (8, 8)
    assert data.schema.input_names == ("a", "b")
    copy = table(pd.DataFrame(columns).sort_values("a"), "copy.csv", group="Site")
    assert np.array_equal(load_test(copy, data.schema).inputs, data.test.inputs)
    with pytest.raises(LabFitError, match="too few groups"):
        load(table(columns | {"site": OWNER > 9}, group="site"))


def test_inference_can_be_overridden(table):
    columns = {"x": OWNER, "a": NOISE[0], "y": LABEL[OWNER]}
    assert load(table(columns, group="")).train.groups is None
    assert load(table(columns, columns=("x", "a"))).schema.input_names == ("x", "a")


def test_rows_that_are_equal_by_chance_are_separate_trials(table):
    data = load(table({"fibre": LABEL, "gain": AGE % 3, "y": (LABEL == "a") ^ (AGE % 3 == 1)}))
    assert len(np.unique(data.train.inputs, axis=0)) == 6


@pytest.mark.parametrize("header", [True, False])
def test_signals_keep_their_subjects_together_and_lose_their_counters(save, header):
    samples = rng.normal(size=(40, 30))[OWNER] + rng.normal(0, 0.2, (240, 30))
    frame = pd.DataFrame(samples.round(3)).add_prefix("s")
    frame = pd.concat([pd.DataFrame({"k": SWEPT, "who": OWNER, "z": OWNER % 2}), frame], axis=1)
    settings = DataSettings(kind="signals", path=save(frame.to_csv(index=False, header=header)))
    data = load(settings)
    assert (data.schema.inputs, data.schema.output_names) == (30, ("0", "1"))
    assert len({*data.test.groups}) == 8
    assert not {*data.test.groups} & {*data.train.groups}
    new = read_inputs(settings.path, settings, data.schema).examples[:, 0]
    assert new * data.schema.input_scale + data.schema.input_shift == pytest.approx(
        samples, abs=1e-3
    )


def test_a_subjects_folder_stays_in_one_split(save, tmp_path):
    for i in range(40):
        save("\n".join(map(str, rng.normal(size=20))), f"set/{i % 2}/speaker {i // 4}/{i}.csv")
    data = load(DataSettings(kind="signals", path=tmp_path / "set"))
    assert (len(data.test), len({*data.test.groups})) == (8, 2)


def test_a_signal_of_the_test_file_is_not_trained_on(save, tmp_path):
    rows = [f"{i % 2}," + ",".join(map(str, rng.normal(size=12))) + "\n" for i in range(30)]
    save("".join(rows[:24]), "set/a_TRAIN.csv")
    save("".join(rows[20:]), "set/a_TEST.csv")
    data = load(DataSettings(kind="signals", path=tmp_path / "set"))
    assert (len(data.train) + len(data.validation), len(data.test)) == (20, 10)
