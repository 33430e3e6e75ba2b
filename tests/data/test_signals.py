import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import wavfile

from labfit.data.load import load, load_test
from labfit.data.new_inputs import read_inputs
from labfit.data.settings import DataSettings
from labfit.data.signals.resample import resample
from labfit.data.signals.waveforms import read_waveform
from labfit.errors import LabFitError


@given(st.integers(2, 300), st.integers(2, 300))
def test_resampling_keeps_a_line_and_on_the_way_down_the_area(old, new):
    assert resample(np.linspace(0, 1, old), new)[1:-1] == pytest.approx(
        np.linspace(0, 1, new)[1:-1]
    )
    values = np.random.default_rng(old).normal(size=max(old, new))
    fewer = resample(values, min(old, new))
    area = np.trapezoid(values) / (len(values) - 1)
    assert np.trapezoid(fewer) / (len(fewer) - 1) == pytest.approx(area)


def test_weak_signals_are_not_drowned_by_strong_ones(save):
    sizes = np.tile([1e-3, 3e-3, 100], 20)
    rows = np.column_stack([np.arange(60) % 3, np.outer(sizes, np.sin(np.arange(20)))])
    rows[:, 1:] *= np.random.default_rng(0).normal(1, 0.05, (60, 20))
    text = "\n".join(",".join(map(str, row)) for row in rows)
    data = load(DataSettings(kind="signals", path=save(text)))
    weak, less_weak = (data.train.inputs[data.train.targets[:, 0, k] == 1][0] for k in (0, 1))
    assert np.std(weak - less_weak) > 0.1
    assert "span decades" in data.notes[-1]


def test_fast_detail_does_not_alias():
    assert np.abs(resample(np.cos(np.arange(1001) * np.pi / 5), 11)).max() < 1e-9


@pytest.mark.parametrize(
    "codes", [np.uint8([128, 192]), np.int16([0, 2**14]), np.int32([[0, 0], [2**30, 2**30]])]
)
def test_full_scale_is_one_at_any_depth(tmp_path, codes):
    wavfile.write(tmp_path / "a.wav", 8000, codes)
    assert read_waveform(tmp_path / "a.wav", None).values.tolist() == [0, 0.5]


def test_a_tone_is_in_the_same_place_at_any_rate_and_length(tmp_path):
    rng = np.random.default_rng(0)
    for hertz in (250, 1000):
        (tmp_path / "set" / str(hertz)).mkdir(parents=True)
        for i, rate in enumerate([8000, 22050, 44100] * 3):
            t = np.arange(0, rng.uniform(0.1, 0.3), 1 / rate)
            tone = np.sin(2 * np.pi * hertz * t + rng.uniform(0, 6)).astype(np.float32)
            wavfile.write(tmp_path / "set" / str(hertz) / f"{i}.WAV", rate, tone)
    settings = DataSettings(kind="signals", path=tmp_path / "set")
    schema = load(settings).schema
    assert (schema.output_names, schema.band) == (("250", "1000"), 4000)
    peaks = read_inputs(settings.path, settings, schema).examples[:, 0].argmax(axis=1)
    # 16 samples an octave, up to 4 kHz at 128; folders are read in alphabetical order.
    assert peaks == pytest.approx([95.5] * 9 + [63.5] * 9, abs=1.5)
    (settings.path / "250" / "cut.wav").write_bytes(b"RIFF\0\0\0\0WAVE")
    with pytest.raises(LabFitError, match=r"cut\.wav as a WAV"):
        load(settings)


def ramp(sign, length, form):
    t = np.linspace(0, 1, length) ** (2 if form == "uneven" else 1)
    return {
        "bare": "\n".join(str(sign * x) for x in t),
        "row": ",".join(str(sign * x) for x in t),
        "timed": "Time (ms);U\n" + "\n".join(f"{3 * x};{sign * x}" for x in t).replace(".", ","),
        "uneven": "\n".join(f"{x},{sign * x}" for x in t),
    }[form]


@pytest.mark.parametrize("folders", [[""], ["train/", "test/"]])
def test_csv_signals_of_any_length_and_form_become_the_same_function(save, tmp_path, folders):
    for folder in folders:
        for name, sign in [("up", 1), ("down", -1)]:
            for i, form in enumerate(["bare", "row", "timed", "uneven"]):
                path = save(
                    ramp(sign, 20 + 7 * i - (folder == "test/"), form),
                    f"set/{folder}{name}/{i}.csv",
                )
            save("junk", f"set/{folder}{name}/._0.csv")
    settings = DataSettings(kind="signals", path=tmp_path / "set")
    data = load(settings)
    schema = data.schema
    assert (schema.output_names, schema.band, schema.inputs) == (("down", "up"), 0, 41)
    assert len(data.test) == (2 if folders == [""] else 8)
    for split in data.train, data.test:
        sign = split.targets[:, 0] @ [[-1], [1]]
        values = split.inputs[:, 0] * schema.input_scale + schema.input_shift
        assert values == pytest.approx(sign * np.linspace(0, 1, 41), abs=1e-5)
    assert read_inputs(path, settings, schema).examples.shape == (1, 1, 41)


def test_a_ucr_file_may_pad_short_signals_but_not_have_holes(save):
    rows = [[i % 2 + 1, *np.linspace(0, i, 12 + i), *["NaN"] * (19 - i)] for i in range(20)]
    text = "".join("\t".join(map(str, row)) + "\n" for row in rows)
    settings = DataSettings(kind="signals", path=save(text, "set.tsv"))
    schema = load(settings).schema
    values = read_inputs(settings.path, settings, schema).examples[:, 0] * schema.input_scale
    assert values + schema.input_shift == pytest.approx(np.linspace(0, range(20), 31).T, abs=1e-5)
    assert len(load_test(settings, schema)) == 4
    other = settings.changed({"path": save(text + text, "other.tsv")})
    with pytest.raises(LabFitError, match="was trained on"):
        load_test(other, schema)
    with pytest.raises(LabFitError, match="row 2, column 2: a sample is missing"):
        load(settings.changed({"path": save(text.replace("\n2\t0.0", "\n2\t", 1))}))


def test_one_of_several_channels_must_be_named(save):
    path = save("t,CH1,CH2\n0,1,5\n0.1,2,6\n")
    assert read_waveform(path, ("ch2",)).values.tolist() == [5, 6]
    with pytest.raises(LabFitError, match=r"CH1, CH2\. Name one in data\.columns"):
        read_waveform(path, None)
