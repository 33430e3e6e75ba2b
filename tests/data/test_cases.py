"""Small files that once gave a wrong or flattering result, each with the right one."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import labfit
from labfit.data.dataset import Schema
from labfit.data.load import load, load_test
from labfit.data.settings import DataSettings
from labfit.data.source import checksum
from labfit.errors import LabFitError
from labfit.events import Control, Notice

CASES = Path(__file__).with_name("cases")


def train(name, recipe="table", steps=300, out=False):
    """The result, and all that the operator is told."""
    events = []
    changes = {"training.steps": steps, "training.validations": 3}
    options = {"out": out, "changes": changes, "control": Control([events.append])}
    result = labfit.train(recipe, "model", data=CASES / f"{name}.csv", **options)
    return result, " ".join(event.text for event in events if isinstance(event, Notice))


@pytest.mark.parametrize(
    ("name", "recipe", "independent", "told"),
    [
        ("repeated-rows", "table", 20, "Equal rows stay in one split"),
        ("repeated-subjects", "table", 8, "rows with the same patient_id stay in one split"),
        ("sample-id", "table", 40, "SampleID (it counts the rows)"),
        ("signals-with-id", "signals", 24, "id (it counts the rows)"),
    ],
)
def test_noise_scores_by_chance(name, recipe, independent, told):
    result, notes = train(name, recipe)
    assert result.score < 0.5 + 1 / np.sqrt(independent)  # two standard errors
    assert told in notes


def test_a_rare_class_is_not_a_success():
    result, _ = train("rare-class")
    assert "no better than always answering “ok”" in result.verdict
    assert result.balanced_accuracy == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(
    ("name", "least", "told"),
    [
        ("gaps", 0, "Filled in 6 missing cells with the training split's mean: 6 in mass."),
        ("below-detection", 0.85, "174 in b."),
        ("code-column", 0, "code (it names the rows)"),
        ("notes-column", 0.85, "The target is y."),
    ],
)
def test_a_table_trains_as_it_comes(name, least, told):
    result, notes = train(name)
    assert result.score >= least
    assert told in notes


def test_sentinels_do_not_spoil_the_fit():
    (result, notes), (clean, _) = train("sentinel", steps=1000), train("linear", steps=1000)
    assert result.score < min(3 * clean.score, 0.005)
    assert "-9999 in a (rows 7, 8, 9)" in notes


def test_a_whole_number_may_be_a_quantity():
    result, notes = train("whole-number-target")
    assert result.metric == "nmse"
    assert 'set data.task = "classification"' in notes


def test_rows_far_outside_the_training_range_are_marked(tmp_path):
    run = train("linear", out=tmp_path / "run.h5")[0].run
    near, far = (pd.read_csv(CASES / f"{name}.csv") for name in ("linear", "linear-far-inputs"))
    pd.concat([near.head(2), far]).to_csv(tmp_path / "new.csv", index=False)
    labfit.predict(run, tmp_path / "new.csv", out=tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").outside_training_range.tolist() == [0, 0, 1, 1, 1]


def test_an_index_column_is_not_taken_for_an_input(tmp_path):
    run = train("no-header", out=tmp_path / "run.h5")[0].run
    with pytest.raises(LabFitError, match="column 1: this index column"):
        labfit.predict(run, CASES / "no-header-indexed.csv")


def test_dates_that_were_sorted_as_text_are_put_in_order():
    assert train("dates-sorted-as-text", "series", 600)[0].score < 0.007


def test_the_future_is_forecast_when_the_newest_row_is_first(tmp_path):
    run = train("newest-first", "series", out=tmp_path / "run.h5")[0].run
    y = pd.read_csv(CASES / "newest-first.csv").y.to_numpy()
    forecast = labfit.predict(run, CASES / "newest-first.csv")["y"][1:800]
    assert np.mean((forecast - y[:799]) ** 2) < np.mean((forecast - y[2:801]) ** 2) / 3


def test_a_growing_series_beats_its_last_value(tmp_path):
    result, _ = train("growing-series", "series", out=tmp_path / "run.h5")
    assert result.baselines["trivial"] == pytest.approx(0.0037, abs=1e-4)
    assert result.score < result.baselines["trivial"]
    y = pd.read_csv(CASES / "growing-series.csv").y.to_numpy()[-200:]
    forecast = labfit.predict(result.run, CASES / "growing-series.csv")["y"][-201:-1]
    assert np.mean((forecast - y) ** 2) / y.var() == pytest.approx(result.score, rel=0.1)


RECORDED = json.loads((CASES.parents[1] / "fixtures" / "version-1-splits.json").read_text())


@pytest.mark.parametrize("name", RECORDED)
def test_a_run_of_version_1_keeps_its_own_split(name):
    """The schemas, and the digests of the splits, were written by that version."""
    run = RECORDED[name]
    settings = DataSettings(kind=run["kind"], path=CASES / f"{name}.csv")
    data = load(settings, schema := Schema(**run["schema"]))
    assert data.schema.checksum == schema.checksum
    notes = []
    splits = data.train, data.validation, load_test(settings, schema, notes.append)
    assert ("may be too good" in "".join(notes)) == (run["kind"] != "series")
    assert [checksum([split.inputs, split.targets])[:16] for split in splits] == run["splits"]
