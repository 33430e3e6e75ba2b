import struct
from pathlib import Path

import numpy as np
import pytest

from labfit.data.load import load
from labfit.data.settings import DataSettings
from labfit.data.traces.read import import_trace, read_trace
from labfit.errors import LabFitError

FOLDER = Path(__file__).parent / "traces"
RAMPS = ["ramp.isf", "ramp.trc", "ramp.bin", "ramp.wfm"]
T, VOLTS = 1e-6 * np.arange(-100, 100), 0.01 * np.arange(-100, 100)


def isf(path, codes, form="RI", order="MSB", points="Y", unit="s"):
    data = codes.tobytes()
    header = (
        f":WFMP:BYT_N {codes.itemsize};BN_F {form};BYT_O {order};NR_P {len(codes)};PT_F {points};"
        f'XUN "{unit}";XIN 1E-6;XZE 0;PT_O 100;YMU 0.01;YOF 5;YZE 1;:CURV #6{len(data):06}'
    )
    path.write_bytes(header.encode() + data + b"\n")
    return path


def patched(folder, name, at, data):
    image = bytearray((FOLDER / name).read_bytes())
    image[at : at + len(data)] = data
    (folder / name).write_bytes(image)
    return folder / name


@pytest.mark.parametrize("name", RAMPS)
def test_each_makers_file_gives_the_same_ramp(name, tmp_path):
    import_trace(FOLDER / name, tmp_path / "ramp.npz")
    for path in FOLDER / name, tmp_path / "ramp.npz":
        t, (volts,) = read_trace(path)
        assert t == pytest.approx(T, abs=1e-15) and volts == pytest.approx(VOLTS, abs=1e-6)


def test_a_rigol_wfm_file(tmp_path):
    """A DS1000E counts down from code 125, with 25 codes a division."""
    header = bytearray(b"\xa5\xa5" + bytes(274))
    struct.pack_into("<I", header, 28, 200)
    struct.pack_into("<fBBxxi", header, 44, 1, 0, 1, 250_000)  # probe, on, and µV a division
    struct.pack_into("<f", header, 100, 1e6)
    (path := tmp_path / "rigol.wfm").write_bytes(header + bytes(range(225, 25, -1)))
    t, (volts,) = read_trace(path)
    assert t == pytest.approx(T, abs=1e-15) and volts == pytest.approx(VOLTS, abs=1e-6)


def test_a_real_rigol_bin_file(shared):
    t, volts = read_trace(shared / "instruments" / "captures" / "rigol_dho824.bin")
    assert t == pytest.approx(-2e-3 + 4e-7 * np.arange(10_000), abs=1e-9)
    assert volts[0, 0] == pytest.approx(0.127547, abs=1e-5)


@pytest.mark.parametrize(
    ("kind", "form", "order"),
    [
        ("i1", "RI", "MSB"),
        ("u1", "RP", "MSB"),
        (">i2", "RI", "MSB"),
        ("<u2", "RP", "LSB"),
        (">f4", "FP", "MSB"),
    ],
)
def test_every_coding_of_an_isf_file(tmp_path, kind, form, order):
    codes = np.array([0, 200 if form == "RP" else -100, 13, 10], kind)  # ends like a line
    t, (volts,) = read_trace(isf(tmp_path / "a.isf", codes, form, order))
    assert t == pytest.approx(T[:4]) and volts == pytest.approx(1 + 0.01 * (codes - 5.0))


def test_an_isf_envelope_gives_its_middle(tmp_path):
    t, (volts,) = read_trace(isf(tmp_path / "a.isf", np.array([0, 10, 5, 25], "i1"), points="ENV"))
    assert t == pytest.approx(T[:4:2]) and volts == pytest.approx([1, 1.1])


@pytest.mark.parametrize(
    ("name", "at", "data", "message"),
    [
        ("ramp.trc", 11 + 144, struct.pack("<i", 4), "several acquisitions"),
        ("ramp.trc", 11 + 244, b"Hz", "a spectrum"),
        ("ramp.trc", 11 + 316, struct.pack("<h", 9), "peak-detect"),
        ("ramp.bin", 0x3C, struct.pack("<i", 6), "a spectrum"),
        ("ramp.wfm", 508, b"Hz", "a spectrum"),
        ("ramp.isf", 0x92, b'XUN "Hz" ', "a spectrum"),
    ],
)
def test_what_is_not_one_sweep_in_time_is_refused(tmp_path, name, at, data, message):
    with pytest.raises(LabFitError, match=message):
        read_trace(patched(tmp_path, name, at, data))


@pytest.mark.parametrize("name", RAMPS)
@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.8])
def test_a_file_that_was_cut_short_is_refused_in_plain_text(tmp_path, name, share):
    image = (FOLDER / name).read_bytes()
    (path := tmp_path / name).write_bytes(image[: int(share * len(image))])
    with pytest.raises(LabFitError, match="as CSV") as refusal:
        read_trace(path)
    assert str(refusal.value).isprintable()


@pytest.mark.parametrize("name", ["a.bin", "a.dat", "a.csv", "a"])
def test_an_unknown_binary_file_gets_one_sentence(tmp_path, name):
    (path := tmp_path / name).write_bytes(np.random.default_rng(0).bytes(5000))
    with pytest.raises(LabFitError, match=r"a kind that LabFit does not know[^.]*\.$"):
        read_trace(path)


def test_a_folder_of_binary_traces_is_signals(tmp_path):
    rng = np.random.default_rng(0)
    for label, sign in ("up", 1), ("down", -1):
        (tmp_path / "set" / label).mkdir(parents=True)
        for k in range(10):
            codes = sign * np.arange(-50, 50) + rng.integers(-5, 5, 100)
            isf(tmp_path / "set" / label / f"{k}.ISF", codes.astype("i1"))
    data = load(DataSettings(kind="signals", path=tmp_path / "set"))
    rises = data.train.inputs[:, 0, -1] > data.train.inputs[:, 0, 0]
    assert data.schema.output_names == ("down", "up")
    assert (rises == data.train.targets[:, 0, 1]).all()
