import h5py
import numpy as np
import pytest
from pypdf import PdfReader

import labfit
from labfit.errors import Stopped
from labfit.events import Control, Progress
from labfit.report.contribution import model_score
from labfit.training.scores.baselines import without_feedback
from labfit.training.trained import Trained

LABELS = ["$5 to $10", r"_a$\frac{$"]


def pages_of(runs, folder, **options):
    count = labfit.write_report(runs, folder / "report.pdf", **options)
    pages = [" ".join(p.extract_text().split()) for p in PdfReader(folder / "report.pdf").pages]
    assert len(pages) == count
    return pages


@pytest.fixture
def own_table(tmp_path):
    """Two classes that no line can part."""
    x = np.random.default_rng(0).normal(size=(400, 2))
    rows = (f"{a},{b},{LABELS[int(a * b > 0)]}\n" for a, b in x)
    (tmp_path / "table.csv").write_text("a,b,kind\n" + "".join(rows))
    run, changes = tmp_path / "$own$.h5", {"training.steps": 300}
    labfit.train("table", "model", data=tmp_path / "table.csv", out=run, changes=changes)
    return run


def test_a_simulated_run_has_every_part_and_says_so_on_every_page(trained, tmp_path):
    run = labfit.Run(trained("digits", "sim:bench:5"))
    pages = pages_of(run.path, tmp_path, baselines=True)
    assert all("SIMULATED" in page for page in pages)
    text = " ".join(pages)
    for part in (
        f"accuracy {run.result['test_accuracy']:.4g}",
        f"{run.result['calibration_shots']} calibration, 3 training",
        run.header.command,
        *("Predicted class", "Measured x", "Phase (rad)", "Response time", "channels.M3"),
    ):
        assert part in text
    assert "Without feedback" in text and "Linear model" in text


def test_the_network_without_feedback_is_a_fair_rival(trained):
    """Read out from its third cycle it could only guess. A forecast does need the loop."""

    def score(recipe):
        kept = Trained(trained(recipe, "model"))
        return model_score(without_feedback(kept.recipe), kept.training_data(), Control())

    assert score("digits") > 0.9
    assert score("narma10") > 1.2 * labfit.Run(trained("narma10", "model")).result["test_nmse"]


def test_a_measured_run_is_not_called_simulated(trained, tmp_path):
    (path := tmp_path / "real.h5").write_bytes(trained("digits", "sim:ideal").read_bytes())
    with h5py.File(path, "r+") as file:
        file["entry/setup/simulated"][()] = False
    pages = pages_of([path, trained("narma10", "sim:ideal")], tmp_path, baselines=False)
    assert "Includes SIMULATED" in pages[0] and "network.nodes" in " ".join(pages[:2])
    for page in pages:
        assert ("SIMULATED" in page) != ("Run 1: real.h5" in page)
    assert "Forecast" in " ".join(pages)


def test_users_text_stays_plain(own_table, tmp_path):
    labfit.Run(own_table).add_note(r"Costs $3, or $\bad{ <b>4</b>")
    text = " ".join(pages_of(own_table, tmp_path))
    for words in *LABELS, "$own$.h5", r"Costs $3, or $\bad{ <b>4</b>":
        assert words in text


def test_a_baseline_is_trained_once_for_each_recipe(own_table, tmp_path):
    def report(name, run):
        events = []
        (folder := tmp_path / name).mkdir()
        pages = pages_of(run, folder, baselines=True, control=Control([events.append]))
        return pages, {event.stage for event in events} - {"Writing the report"}

    pages, stages = report("first", own_table)
    assert stages == {"Training without feedback"}
    assert report("second", own_table) == (pages, set())
    options = {"data": tmp_path / "table.csv", "changes": {"training.steps": 20}}
    other = labfit.train("table", "model", out=tmp_path / "other.h5", **options).run
    assert report("third", other)[1] == {"Training without feedback"}


def test_missing_data_are_named_and_moved_data_are_used(own_table, tmp_path):
    (moved := tmp_path / "moved").mkdir()
    (tmp_path / "table.csv").rename(moved / "table.csv")
    text = " ".join(pages_of(own_table, tmp_path, baselines=True))
    assert "A comparison is missing" in text and "Without feedback" not in text
    assert "Linear model" in text  # which the run has stored
    pages = pages_of(own_table, moved, data=moved / "table.csv", baselines=True)
    assert "Without feedback" in " ".join(pages)


def test_a_report_trains_nothing_unless_asked(own_table, tmp_path):
    events = []
    text = " ".join(pages_of(own_table, tmp_path, control=Control([events.append])))
    assert {event.stage for event in events} == {"Writing the report"}
    assert "Linear model" in text and "Trivial answer" in text and "with --baselines" in text


def test_a_stopped_run_and_one_without_a_loop(trained, tmp_path):
    control = Control()
    control.listeners.append(lambda event: isinstance(event, Progress) and control.stop())
    with pytest.raises(Stopped):
        labfit.train("digits", "model", out=tmp_path / "early.h5", control=control)
    text = " ".join(pages_of([tmp_path / "early.h5", trained("antiderivative", "model")], tmp_path))
    assert "stopped at step 0" in text and "has no loop" in text


def test_a_stopped_report_leaves_no_file(trained, tmp_path):
    control = Control()
    control.listeners.append(lambda event: control.stop())
    with pytest.raises(Stopped):
        labfit.write_report(trained("digits", "model"), tmp_path / "report.pdf", control=control)
    assert not list(tmp_path.glob("*.pdf"))


def test_axes_of_a_quantity_that_barely_varies_have_short_labels(tmp_path):
    x = np.random.default_rng(0).normal(size=100)
    np.savez(tmp_path / "table.npz", x=x, y=193.4e12 + 3e6 * x)
    options = {"data": tmp_path / "table.npz", "changes": {"training.steps": 20}}
    run = labfit.train("table", "model", out=tmp_path / "run.h5", **options).run
    text = " ".join(pages_of(run, tmp_path, baselines=False))
    assert text.count("1.93") == 2  # once on each axis, and not at every tick
