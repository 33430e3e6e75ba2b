import numpy as np
import pandas as pd
import pytest

from labfit.data.load import load
from labfit.data.new_inputs import read_inputs
from labfit.data.settings import DataSettings
from labfit.data.tables import trend
from labfit.errors import LabFitError
from labfit.training.learner import unscaled

rng = np.random.default_rng(0)
STEPS = np.arange(400)
Y = (np.sin(STEPS / 5) + rng.normal(0, 0.05, 400)).round(4)
DAYS = pd.date_range("2023-01-01", periods=400)
HOURS = pd.date_range("2023-01-01 20:00", periods=400, freq="h")
MONTHS = pd.date_range("1990-01-01", periods=400, freq="MS")
STYLES = ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%y", "%d %b %Y %H:%M", "%Y/%m/%d", "%Y%m%d"]
CLOCKS = [
    *({"Datum": DAYS.strftime(style)} for style in STYLES),
    {"month": MONTHS.strftime("%d/%m/%Y")},
    {"month": MONTHS.strftime("%b %Y")},
    {"day": HOURS.strftime("%d.%m.%Y"), "hour": HOURS.strftime("%H:%M")},
    {"Jahr": MONTHS.year, "Monat": MONTHS.month},
    {"Zeit": STEPS / 10},
    {"temps": (STEPS + rng.uniform(0, 0.1, 400)).round(3)},
]


@pytest.fixture
def series(save):
    def settings(columns, **more):
        text = pd.DataFrame(columns).to_csv(index=False)
        return DataSettings(kind="series", path=save(text), **more)

    return settings


def scored(data):
    values = data.test.with_trend(unscaled(data.schema, data.test.targets))
    return values[np.isfinite(values)]


@pytest.mark.parametrize("clock", CLOCKS, ids=range(len(CLOCKS)))
@pytest.mark.parametrize("order", ["oldest first", "newest first", "shuffled"])
def test_the_latest_steps_test_in_any_order_of_rows(series, clock, order):
    rows = {"oldest first": STEPS, "newest first": STEPS[::-1]}.get(order)
    rows = np.random.default_rng(1).permutation(400) if rows is None else rows
    data = load(series(pd.DataFrame(clock | {"y": Y}).iloc[rows]))
    assert scored(data) == pytest.approx(Y[-80:], abs=1e-5)
    assert not any("gap" in note for note in data.notes)


@pytest.mark.parametrize(
    "columns",
    [
        {"": STEPS, "Zeit": STEPS[::-1] / 10, "y": Y[::-1]},
        {"y": Y[::-1], "Zeit": STEPS[::-1] / 10},
        {"Uhr": HOURS.strftime("%H:%M:%S")[::-1], "y": Y[::-1]},
    ],
)
def test_a_clock_is_found_beside_an_index_after_the_target_and_past_midnight(series, columns):
    assert scored(load(series(columns))) == pytest.approx(Y[-80:], abs=1e-5)


def test_a_clock_in_doubt_is_not_guessed(series):
    columns = {"up": STEPS / 10, "down": 99 - STEPS / 5, "y": Y}
    with pytest.raises(LabFitError, match=r"opposite directions.*data\.clock"):
        load(series(columns))
    assert scored(load(series(columns, clock="up"))) == pytest.approx(Y[-80:], abs=1e-5)
    with pytest.raises(LabFitError, match="Give one series"):
        load(series({"day": [*DAYS[:200], *DAYS[:200]], "y": Y}))


def test_gaps_are_named_and_never_scored(series):
    frame = pd.DataFrame({"day": DAYS, "y": Y}).drop(range(100, 106))
    frame.loc[[380, 390], "y"] = np.nan, -9999
    data = load(series(frame))
    notes = " ".join(data.notes)
    assert "1 gap, the longest of 7 usual steps between rows 101 and 102" in notes
    assert "Filled in 2 missing cells with the value before" in notes
    assert scored(data) == pytest.approx(np.delete(Y, [380, 390])[-77:], abs=1e-5)
    assert np.isfinite(data.test.inputs).all()


@pytest.mark.parametrize("horizon", [1, 5, 30])
def test_the_target_lies_a_horizon_ahead_of_the_last_value(series, horizon):
    y = np.exp(STEPS / 100) * (3 + Y)
    data = load(series({"y": y}, horizon=horizon))
    count = len(scored(data))
    assert scored(data) == pytest.approx(y[-count:], rel=1e-5)
    assert data.test.last.ravel()[:count] == pytest.approx(y[-count - horizon : -horizon])


SEASON = np.tile(rng.normal(size=12), 34)[:400]
SHAPES = {
    "line": 0.5 * STEPS + Y,
    "walk": 1e6 + rng.normal(0.2, 1, 400).cumsum(),
    "growth": np.exp(STEPS / 80) * (10 + SEASON + Y / 9),
    "swelling": np.exp(STEPS / 100) * Y,
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_test_steps_of_a_trend_look_like_the_training_steps(series, shape):
    data = load(series({"y": SHAPES[shape]}))
    assert np.sqrt(np.nanmean(data.test.targets**2)) < 1.5
    assert load(series({"y": SHAPES[shape]}, trend=False)).schema.trend is None


def test_only_a_real_season_is_found(series):
    assert load(series({"y": SHAPES["growth"]})).schema.trend.season == 12
    assert load(series({"y": rng.normal(size=400)})).schema.trend is None


@pytest.mark.parametrize("horizon", [1, 7, 12, 20])
def test_no_input_knows_the_future(horizon):
    values = np.column_stack([SHAPES["walk"], SHAPES["growth"], SHAPES["growth"]])
    fitted = trend.fit(values, horizon, None)
    assert fitted.season
    whole, past = (trend.apply(rows, horizon, fitted) for rows in (values, values[:205]))
    for name in "inputs", "level", "unit":
        np.testing.assert_array_equal(getattr(whole, name)[:205], getattr(past, name))


def test_forecasts_come_in_the_order_of_the_files_rows(series):
    settings = series({"day": DAYS[::-1], "y": SHAPES["walk"][::-1]})
    new = read_inputs(settings.path, settings, load(settings).schema)
    unchanged = new.by_row(np.zeros((len(new.examples), new.scored, 1)))
    assert unchanged[:, 0] == pytest.approx(SHAPES["walk"][::-1])
