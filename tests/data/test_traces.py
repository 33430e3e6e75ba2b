import json
from pathlib import Path

import numpy as np
import pytest
import typer
from hypothesis import example, given
from hypothesis import strategies as st
from typer.testing import CliRunner

from labfit.cli.traces import import_trace
from labfit.data.traces.read import read_trace
from labfit.errors import LabFitError

T = -2e-6 + 1e-7 * np.arange(40)
VOLTS = np.round([np.sin(np.arange(40)), np.arange(40) / 50], 3)


def rows(form):
    cells = zip(range(40), T, *VOLTS, strict=True)
    lines = [
        form.format(i=i, late=i + 22, t=t, us=t * 1e6, a=a, low=a - 1, high=a + 1, b=b, mv=b * 1e3)
        for i, t, a, b in cells
    ]
    return "\n".join(lines) + "\n"


def beside(settings, text):
    lines = text.splitlines()
    return "\n".join(map(",".join, zip(settings + [",,"] * 50, lines, strict=False)))


TEK = "Model,MSO54\nHorizontal Units,s\nSample Interval,1e-07\nRecord Length,40\nZero Index,20\n,\n"
TDS = ["Record Length,40,Points", "Sample Interval,1e-7,s", "Source,CH1,"]
RIGOL = "X,CH1,CH2,Start,Increment,\nSequence,Volt,Volt,-2.0e-06,1.0e-07,\n"
INFINIIUM = "Revision:,0\nStart:,0\nPoints:,40\nXInc:,1E-07\nXOrg:,-2E-06\nXUnits:,second\nData:,\n"
INSTEK = "Source,CH1,Source,CH2,\nSampling Period,1.0E-07,Sampling Period,1.0E-07,\n"
INSTEK += "Mode,Detail,Mode,Detail,\nWaveform Data,,Waveform Data,\n"
LAYOUTS = {
    "Rigol DS1000Z": (2, RIGOL + rows("{i},{a},{b},")),
    "Rigol DS1000E": (2, "X,CH1,CH2,\nSecond,Volt,Volt,\n" + rows("{t:e},{a},{b},")),
    "Rigol DHO screen": (1, "Time(s),CH1V\n" + rows("{t:e},{a}")),
    "Rigol DHO memory": (1, "CH1V,t0 =-2.000000e-06, tInc = 1.000000e-07,\n" + rows("{a},,")),
    "Rigol DHO memory, two": (2, "CH1V,CH2V,t0 =-2e-06s, tInc = 1e-07,\n" + rows("{a},{b},,")),
    "Keysight": (2, "x-axis,1,2\nsecond,Volt,Volt\n-2.1E-06,,\n" + rows("{t:+E},{a:+E},{b:+E}")),
    "Keysight Infiniium": (1, INFINIIUM + rows("{t:E},{a}")),
    "Keysight Infiniium, values": (1, INFINIIUM + rows(",{a}")),
    "Tektronix TDS": (1, beside(TDS, rows("  {t:.12f},  {a},"))),
    "Tektronix MSO": (2, TEK + "Labels,,\nTIME,CH1,CH2\n" + rows("{t:e},{a},{b}")),
    "Tektronix, two clocks": (2, TEK + "TIME,CH1,,TIME,CH2\n" + rows("{t:e},{a},,{t:e},{b}")),
    "Tektronix, rounded": (1, TEK + "TIME,CH1\n" + rows("{t:.0e},{a}")),
    "Siglent": (
        1,
        "Record Length,Analog:40\nSample Rate,10000000.0\nVertical Scale,CH1: 0.05\n"
        "Horizontal Scale, 0.000010000\nSecond,Volt\n" + rows("{t:.11f},{a}"),
    ),
    "Siglent, rounded": (
        2,
        "Sample Interval,CH1:1E-07\nSource,CH1,CH2\nSecond,Value,Value\n" + rows("{t:.7f},{a},{b}"),
    ),
    "Rigol, numbered from 22": (2, RIGOL + rows("{late},{a},{b},")),
    "GW Instek": (2, INSTEK + rows("{t:e},{a},{t:e},{b},")),
    "peak detect": (1, "in s,C1 in V\n" + rows("{t:E},{low}\n{t:E},{high}")),
    "prefixes": (2, "Time (µs),A (V),B [mV]\n" + rows("{us},{a},{mv}")),
    "no header": (2, rows("{t:e},{a},{b}")),
}


@pytest.mark.parametrize("german", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_times_and_volts(save, layout, german):
    channels, text = LAYOUTS[layout]
    t, volts = read_trace(save(text.replace(",", ";").replace(".", ",") if german else text))
    assert t == pytest.approx(T, abs=1e-15)
    assert volts == pytest.approx(VOLTS[:channels])


@pytest.mark.parametrize(
    ("name", "start", "volts"),
    [
        ("rigol-index-from-5.csv", -10e-6, [0] * 10 + [2] * 10),
        ("min-max-pairs.csv", -75e-6, [1] * 150),
    ],
)
def test_a_numbered_and_a_peak_detect_file(name, start, volts):
    t, (found,) = read_trace(Path(__file__).parent / "traces" / name)
    assert t == pytest.approx(start + 1e-6 * np.arange(len(volts)), abs=1e-15)
    assert found == pytest.approx(volts)


def test_converter_codes_are_not_taken_for_volts():
    with pytest.raises(LabFitError, match="codes, not volts"):
        read_trace(Path(__file__).parent / "traces" / "gwinstek-codes.csv")


@example(step=1e-3, first=-2000, count=4000, form=".2E")
@given(
    step=st.sampled_from([4e-10, 2.5e-6, 1e-3, 1 / 51200]),
    first=st.integers(-3000, 0),
    count=st.integers(3000, 6000),
    form=st.sampled_from([".2E", ".3e", ".5g", ".12f"]),
)
def test_times_with_few_digits_are_restored(tmp_path_factory, step, first, count, form):
    true, path = step * (first + np.arange(count)), tmp_path_factory.mktemp("trace") / "t.csv"
    path.write_text("TIME,CH1\n" + "".join(f"{time:{form}},0.5\n" for time in true))
    assert read_trace(path)[0] == pytest.approx(true, abs=1e-6 * step)


def test_a_gap_in_time_is_kept(save):
    lines = rows("{t:e},{a}").splitlines(keepends=True)
    t, _ = read_trace(save("".join(lines[:20] + lines[21:])))
    assert t == pytest.approx(np.delete(T, 20), abs=1e-15)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("X,CH1\n" + rows("{i},{a}"), "no sample interval"),
        ("CH1,CH2\n" + rows("{b},{a}"), "no sample interval"),
        ("TIME,CH1\n" + rows("{t:e},{a}") * 2, "row 42, column 1.*backwards"),
        ("TIME,CH1\n" + rows("{t:.0e},{a}"), "too few digits"),
        ("x-axis,FFT\nHz,dBV\n" + rows("{b},{a}"), "the unit is not s"),
        ("TIME,A,TIME,B\n" + rows("{t:e},{a},{b},{b}"), "its own times"),
        ("TIME,CH1\n" + rows("{t:e},{a}").replace("0.841", "9.9E+37"), "row 3, column 2"),
        ("TIME,CH1\n" + rows("{t:e},{a}\n{t:e},{b}"), "each time occurs twice"),
        (RIGOL + rows("{i},{a},{b},") * 2, "row 43.*start again"),
        (beside([*TDS, "Pt Fmt,ENV,"], rows("{t:e},{a},")), "peak-detect"),
    ],
    ids=range(10),
)
def test_a_doubtful_trace_is_refused(save, text, message):
    with pytest.raises(LabFitError, match=message):
        read_trace(save(text))


@pytest.mark.parametrize(
    ("name", "shape", "step", "start", "first"),
    [
        ("rigol_ds1054z", (4, 1200), 5e-10, -3e-7, 3.28),
        ("rigol_ds1102e", (2, 600), 2e-6, -6e-4, -1.28),
        ("rigol_dho824", (1, 1000), 2e-6, -1e-3, 0.1274333),
        ("keysight_two_channel", (2, 2000), 1e-9, -1e-6, -4.0201005e-4),
        ("tektronix_tds", (1, 2500), 2e-10, -2.5e-7, -0.08),
    ],
)
def test_real_captures(shared, name, shape, step, start, first):
    t, volts = read_trace(shared / "instruments" / "captures" / f"{name}.csv")
    assert (volts.shape, volts[0, 0]) == (shape, pytest.approx(first, rel=1e-12))
    assert t == pytest.approx(start + step * np.arange(shape[1]), abs=1e-4 * step)


def test_the_command_writes_a_new_file_only(save, tmp_path):
    app, out = typer.Typer(), tmp_path / "trace.npz"
    app.command()(import_trace)
    arguments = [str(save(LAYOUTS["Rigol DS1000Z"][1])), str(out), "--json"]
    assert json.loads(CliRunner().invoke(app, arguments).stdout)["points"] == 40
    assert "never overwrites" in str(CliRunner().invoke(app, arguments).exception)
    with np.load(out) as saved:
        assert saved["t"] == pytest.approx(T, abs=1e-15)
        assert saved["volts"] == pytest.approx(VOLTS)
