import numpy as np
import pandas as pd
import pytest

from labfit.data.dataset import Schema
from labfit.data.load import load, load_test
from labfit.data.new_inputs import read_inputs
from labfit.data.settings import DataSettings
from labfit.errors import LabFitError


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "Sample ID": np.arange(200),
            "operator": [f"name {i}" for i in range(200)],
            "day": pd.date_range("2024-01-01", periods=200),
            "frequency": 193.4e12 + rng.normal(0, 1e4, 200).round(),
            "fibre": rng.choice(["single", "multi"], 200),
            "power": rng.normal(3, 2, 200).round(3),
            "grade": rng.choice(["good", "None", "poor"], 200),
        }
    )


@pytest.fixture
def table(save):
    def settings(frame, name="data.csv", kind="table", **more):
        return DataSettings(kind=kind, path=save(frame.to_csv(index=False), name), **more)

    return settings


def test_columns_get_their_roles_and_only_training_rows_set_the_scaling(frame, table):
    data = load(table(frame))
    schema = data.schema
    assert (schema.task, schema.output_names) == ("classification", ("None", "good", "poor"))
    assert schema.input_names == ("frequency", "fibre=multi", "fibre=single", "power")
    assert schema.left_out == ("Sample ID", "operator", "day")
    assert data.train.inputs.mean(axis=(0, 1)) == pytest.approx(0, abs=1e-4)
    assert data.train.inputs.std(axis=(0, 1)) == pytest.approx(1, abs=1e-5)
    assert (len(data.train), len(data.validation), len(data.test)) == (136, 24, 40)
    assert Schema.model_validate_json(schema.model_dump_json()) == schema


@pytest.mark.parametrize(
    ("target", "chosen", "task"),
    [
        (np.arange(200) % 3, None, "classification"),
        (np.arange(200) % 3, "regression", "regression"),
        (np.arange(200) % 90, None, "regression"),
        (np.arange(200) % 3 / 2, None, "regression"),
        (["850 nm", "1550 nm"] * 100, None, "classification"),
        ([True, False] * 100, None, "classification"),
        ([1, 2, 3, "other"] * 50, "classification", "classification"),
    ],
)
def test_the_task_follows_the_target(frame, table, target, chosen, task):
    assert load(table(frame.assign(y=target), task=chosen)).schema.task == task


def test_predicting_matches_columns_by_name(frame, table):
    settings = table(frame, target="POWER")
    schema = load(settings).schema
    whole = read_inputs(settings.path, settings, schema).examples
    other = frame.iloc[7:8, ::-1].drop(columns="power").rename(columns=str.upper)
    assert np.array_equal(
        read_inputs(table(other, "new.csv").path, settings, schema).examples, whole[7:8]
    )
    with pytest.raises(LabFitError, match="no column 'fibre'"):
        read_inputs(table(frame.drop(columns="fibre"), "new.csv").path, settings, schema)
    with pytest.raises(LabFitError, match=r"row 2, column 5 \(fibre\).*'hollow'"):
        read_inputs(table(frame.assign(fibre="hollow"), "new.csv").path, settings, schema)


def test_a_copy_of_the_training_file_gives_only_its_test_split(frame, table, tmp_path):
    settings = table(frame)
    data = load(settings)
    frame.iloc[::-1, ::-1].to_excel(tmp_path / "copy.xlsx")
    copy = load_test(settings.changed({"path": tmp_path / "copy.xlsx"}), data.schema)
    assert np.array_equal(copy.inputs, data.test.inputs)
    poor = frame[frame.grade == "poor"].head(2)
    assert load_test(table(poor, "new.csv"), data.schema).targets.tolist() == [[[0, 0, 1]]] * 2
    with pytest.raises(LabFitError, match="has changed since training"):
        load_test(table(frame.head(199)), data.schema)


def test_arrays_read_as_a_file_without_a_header(tmp_path):
    x = np.random.default_rng(0).normal(size=(50, 3))
    np.savez(tmp_path / "a.npz", y=x.sum(axis=1), X=x)
    np.savetxt(tmp_path / "a.txt", np.column_stack([x, x.sum(axis=1)]))
    np.savetxt(tmp_path / "new.csv", x, delimiter=",")
    first, second = (DataSettings(kind="table", path=tmp_path / n) for n in ("a.npz", "a.txt"))
    data = load(first)
    assert data.train.targets == pytest.approx(load(second).train.targets)
    assert read_inputs(tmp_path / "new.csv", first, data.schema).examples.shape == (50, 1, 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.assign(grade=["Good", *f.grade[1:]]), "'Good' is also written 'good'"),
        (lambda f: f.assign(grade=["NO", *["no"] * 99, *["yes"] * 100]), "row 2, .*'NO' is also"),
        (lambda f: f.assign(operator=[*f.operator[1:], "Total"]), "row 201, column 2.*summary"),
        (lambda f: f.assign(power=[f"{p} mW" for p in f.power]), "row 2, column 6.*mW"),
        (lambda f: f.assign(grade=[1, 2, 3, "x"] * 50), "row 5, column 7.*data.task"),
        (lambda f: f.assign(grade="good"), "only the class 'good'"),
        (lambda f: f.rename(columns={"fibre": "Power"}), "two columns named"),
        (lambda f: f[["operator", "day"]], "dates cannot be predicted"),
        (lambda f: f[["day", "power"]], "no column to use as an input"),
        (lambda f: f[["frequency", "power"]].head(2), "none to train on"),
    ],
)
def test_what_would_mislead_is_refused(frame, table, change, message):
    with pytest.raises(LabFitError, match=message):
        load(table(change(frame)))


def test_a_series_forecasts_its_target_from_the_past_without_its_clocks(frame, table):
    frame = frame.assign(seconds=np.arange(200) / 4)[["day", "seconds", "frequency", "power"]]
    settings = table(frame, kind="series", washout=5, window=7)
    data = load(settings)
    schema = data.schema
    assert schema.input_names == ("frequency", "power")
    scored = data.test.targets[np.isfinite(data.test.targets)]
    assert scored * schema.output_scale + schema.output_shift == pytest.approx(
        frame.power[-40:], abs=1e-5
    )
    whole = read_inputs(settings.path, settings, schema).examples
    assert np.array_equal(whole[22, 5:], data.test.inputs[0, :7])  # both begin at step 154
    with pytest.raises(LabFitError, match="was trained on"):
        load_test(table(frame.head(150), "new.csv", "series", washout=5, window=7), schema)
    new = frame.head(50).assign(power=frame.power[::-1].to_numpy()[:50])
    other = load_test(table(new, "new.csv", "series", washout=5, window=7), schema)
    assert np.isfinite(other.targets).sum() == 50 - 1 - 5


@pytest.mark.parametrize("gap", ["", "NA", "#N/A", "-", "?", "9.9e37", "n.d.", "<LOD", "<0.05"])
def test_gaps_are_filled_from_the_training_split_and_counted(frame, table, gap):
    power = frame.power.astype(object).mask(frame.index % 10 == 0, gap)
    data = load(table(frame.assign(power=power, fibre=frame.fibre.mask(frame.index < 3))))
    assert "3 in fibre" in str(data.notes)
    assert "20 in power" in str(data.notes)
    powers = [split.inputs[:, 0, -1] for split in (data.train, data.validation, data.test)]
    filling = powers[0].min() if gap[:1] in ("n", "<") else powers[0].mean()
    assert np.isclose(np.concatenate(powers), filling, atol=1e-5).sum() in (20, 21)


@pytest.mark.parametrize(("target", "gap"), [("grade", ""), ("grade", "NA"), ("power", "n.d.")])
def test_rows_without_a_target_are_left_out(frame, table, target, gap):
    frame[target] = frame[target].astype(object).mask(frame.index < 7, gap)
    data = load(table(frame, target=target))
    assert len(data.train) + len(data.validation) + len(data.test) == 193
    assert f"Left out 7 rows with no {target}." in data.notes


@pytest.mark.parametrize("sentinel", [-9999, 9999, -999.9, -99, 32767, -88888])
def test_a_sentinel_is_no_reading(frame, table, sentinel):
    data = load(table(frame.assign(power=frame.power.mask(frame.index < 4, sentinel))))
    assert data.schema.input_scale[-1] < 3
    with pytest.raises(LabFitError, match=r"in power \(rows 2, 3"):
        load(table(frame.assign(power=frame.power.mask(frame.index < 90, sentinel))))


def test_a_real_reading_of_999_is_kept(frame, table):
    data = load(table(frame.assign(power=np.r_[999, np.arange(199) % 90 * 10])))
    assert "no reading" not in str(data.notes)


def test_columns_without_names_are_never_shifted(tmp_path):
    x = np.random.default_rng(0).normal(size=(60, 4))
    np.savetxt(tmp_path / "old.csv", x, delimiter=",")
    settings = DataSettings(kind="table", path=tmp_path / "old.csv", target="column 2")
    schema = load(settings).schema

    def read(*columns):
        np.savetxt(tmp_path / "new.csv", np.column_stack(columns), delimiter=",")
        return read_inputs(tmp_path / "new.csv", settings, schema).examples

    assert np.array_equal(read(x), read(x[:, [0, 2, 3]]))
    for rows in 1, 2, 60:
        with pytest.raises(LabFitError, match="index column"):
            read(np.arange(rows), x[:rows, [0, 2, 3]])
    with pytest.raises(LabFitError, match="has 5 columns without a name"):
        read(x[:, 0], x)
