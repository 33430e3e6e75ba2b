import gzip
import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labfit.data.built_in import generated, images
from labfit.data.load import load, load_test
from labfit.data.new_inputs import read_inputs
from labfit.data.settings import DataSettings
from labfit.data.source import hold_out
from labfit.errors import LabFitError


def unscaled(values, shift, scale):
    return values * np.array(scale) + shift


def test_digits_are_scikit_learns_with_a_stratified_quarter_held_out():
    from sklearn.datasets import load_digits

    original, data = load_digits(), load(DataSettings())
    splits = data.train, data.validation, data.test
    pixels = unscaled(np.vstack([s.inputs[:, 0] for s in splits]), data.schema.input_shift, 16)
    labels = np.concatenate([s.targets[:, 0].argmax(axis=1) for s in splits])
    found = np.column_stack([pixels.round(), labels]).tolist()
    assert sorted(found) == sorted(np.column_stack([original.data, original.target]).tolist())
    assert data.test.targets.sum(axis=(0, 1)) == pytest.approx(np.bincount(labels) / 4, abs=1)
    assert data.train.inputs.mean() == pytest.approx(0, abs=1e-6)
    assert not np.array_equal(load(DataSettings(seed=1)).test.inputs, data.test.inputs)


@given(st.lists(st.integers(1, 30), min_size=2, max_size=6), st.integers(0, 99))
def test_a_split_is_a_partition_that_leaves_every_class_to_train_on(sizes, seed):
    labels = np.repeat(np.arange(len(sizes)), np.add(sizes, [9] + [0] * (len(sizes) - 1)))
    kept, held = hold_out("test", 0.25, np.arange(len(labels)), labels, seed)
    assert sorted([*kept, *held]) == list(range(len(labels)))
    assert set(labels[kept]) == set(labels)
    assert len(held) == round(len(labels) / 4)


@pytest.mark.parametrize(
    "values", [{"validation": 0}, {"test": 2.5}, {"kind": "digits", "samples": 10}]
)
def test_senseless_settings_are_refused(values):
    with pytest.raises(LabFitError, match=list(values)[-1]):
        DataSettings.parse(values)


def write_idx(folder, seed=0):
    folder.mkdir()
    pictures = np.random.default_rng(seed).integers(0, 256, (130, 4, 6), dtype=np.uint8)
    labels = (np.arange(130) % 10).astype(np.uint8)
    parts = pictures[:100], labels[:100], pictures[100:], labels[100:]
    for name, array in zip(images.FILES, parts, strict=True):
        header = np.array([0x800 + array.ndim, *array.shape], ">u4").tobytes()
        (folder / f"{name}.gz").write_bytes(gzip.compress(header + array.tobytes()))
    return pictures[100:].reshape(30, 1, 24)


def test_other_idx_files_are_told_apart_and_scored_on_their_own_test_files(tmp_path):
    write_idx(tmp_path / "one"), write_idx(tmp_path / "other", seed=1)
    one, other = (DataSettings(kind="mnist", path=tmp_path / name) for name in ("one", "other"))
    schema = load(one).schema
    assert load(one, schema).schema.checksum == schema.checksum
    assert load(other, schema).schema.checksum != schema.checksum
    assert len(load_test(other, schema)) == 30


def test_idx_files_are_read_gzipped_or_not_and_a_cut_one_is_named(tmp_path):
    pictures = write_idx(tmp_path / "idx")
    settings = DataSettings(kind="mnist", path=tmp_path / "idx")
    packed = tmp_path / "idx" / "t10k-images-idx3-ubyte.gz"
    packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
    packed.unlink()
    data = load(settings)
    assert data.schema.image == (4, 6)
    assert unscaled(data.test.inputs, data.schema.input_shift, 255) == pytest.approx(
        pictures, abs=1e-3
    )
    np.save(tmp_path / "new.npy", pictures.reshape(30, 4, 6))
    assert read_inputs(tmp_path / "new.npy", settings, data.schema).examples == pytest.approx(
        data.test.inputs, abs=1e-6
    )
    packed.with_suffix("").write_bytes(packed.with_suffix("").read_bytes()[:-5])
    with pytest.raises(LabFitError, match="t10k-images-idx3-ubyte is not a whole"):
        load(settings)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    folder = tmp_path / "mirror"
    write_idx(folder)
    sums = [hashlib.md5((folder / f"{n}.gz").read_bytes()).hexdigest() for n in images.FILES]
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(images, "DOWNLOADS", {"fashion-mnist": (url, sums)})
        yield folder
        server.shutdown()


def test_a_download_is_checked_and_then_cached(mirror, tmp_path):
    settings, file = DataSettings(kind="fashion-mnist"), mirror / f"{images.FILES[1]}.gz"
    good = file.read_bytes()
    file.unlink()
    with pytest.raises(LabFitError, match=r"Cannot download .* --data"):
        load(settings)
    file.write_bytes(good + b"x")
    with pytest.raises(LabFitError, match="checksum is wrong"):
        load(settings)
    assert not (tmp_path / "home" / "fashion-mnist" / file.name).exists()
    file.write_bytes(good)
    first = load(settings)
    file.unlink()
    assert np.array_equal(load(settings).test.inputs, first.test.inputs)


@pytest.mark.parametrize("seed", range(4))
def test_narma_obeys_its_equation_and_stays_bounded(seed):
    u, y = generated.narma_series(100_000, np.random.default_rng(seed))
    past = np.convolve(y, np.ones(10), "valid")[:-1]
    expected = 0.3 * y[9:-1] + 0.05 * y[9:-1] * past + 1.5 * u[1:-9] * u[10:] + 0.1
    assert np.abs(y[10:] - expected).max() < 1e-12
    assert u.min() >= 0 and u.max() <= 0.5 and y.max() <= 1.5


def test_narma_training_windows_are_a_view_and_its_test_series_is_its_own():
    data = load(DataSettings(kind="narma10"))
    assert np.shares_memory(data.train.inputs[0], data.train.inputs[1])
    other = load_test(DataSettings(kind="narma10", validation=100), data.schema)
    assert np.array_equal(other.targets, data.test.targets, equal_nan=True)
    assert np.isfinite(other.targets).sum() == 10_000


@pytest.mark.parametrize(("washout", "window"), [(0, 1), (20, 30), (50, 1500)])
def test_santa_fe_scores_points_4001_to_5000_once_and_one_step_ahead(save, washout, window):
    path = save("\n".join(map(str, range(6000))), "laser.txt")
    data = load(DataSettings(kind="santafe", path=path.parent, washout=washout, window=window))
    schema, scored = data.schema, []
    for split in data.train, data.validation, data.test:
        targets = unscaled(split.targets, schema.output_shift, schema.output_scale).round()
        inputs = unscaled(split.inputs, schema.input_shift, schema.input_scale).round()
        real = np.isfinite(targets)
        assert np.array_equal(inputs[:, washout:][real] + 1, targets[real])
        assert np.array_equal(inputs[:, 0] + washout, inputs[:, washout])
        scored.append(targets[real])
    assert scored[0].max() == 3499
    assert np.array_equal(scored[1], np.arange(3500, 4000))
    assert np.array_equal(scored[2], np.arange(4000, 5000))


def test_the_same_fields_come_at_any_resolution_with_their_integrals():
    coarse = load(DataSettings(kind="antiderivative"))
    fine = load(DataSettings(kind="antiderivative", samples=991), coarse.schema)
    assert len(fine.schema.input_points[0]) == fine.schema.inputs == 991
    assert np.array_equal(fine.test.targets, coarse.test.targets)
    u = fine.test.inputs[:, 0].astype(float)
    assert np.abs(u[:, ::10] - coarse.test.inputs[:, 0]).max() < 1e-6
    integral = ((u[:, 1:] + u[:, :-1]) / 2 / 990).cumsum(axis=1)[:, 9::10]
    assert np.abs(integral - fine.test.targets[:, 0, 1:]).max() < 1e-5
    for lag in (0, 99, 198, 396):
        covariance = (u[:, lag:] * u[:, : 991 - lag]).mean()
        assert covariance == pytest.approx(np.exp(-((lag / 990 / 0.2) ** 2) / 2), abs=0.06)


def test_ecg200_keeps_its_own_split_and_its_scaling_at_any_resolution(shared):
    settings = DataSettings(kind="ecg200", path=shared / "data" / "ecg200")
    data = load(settings)
    raw = np.loadtxt(settings.path / "ECG200_TEST.txt")
    assert data.schema.output_names == ("-1", "1")
    assert np.array_equal(data.test.targets[:, 0, 1], raw[:, 0] == 1)
    values = unscaled(data.test.inputs[:, 0], data.schema.input_shift, data.schema.input_scale)
    assert np.abs(values - raw[:, 1:]).max() < 1e-5
    fine = load_test(settings.changed({"samples": 951}), data.schema)
    assert np.abs(fine.inputs[..., ::10] - data.test.inputs).max() < 1e-5
    steps = load(settings.changed({"sequence": True})).test
    assert np.array_equal(steps.inputs, data.test.inputs.transpose(0, 2, 1))
    assert steps.targets.shape == (100, 1, 2)
