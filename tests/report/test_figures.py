import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from pypdf import PdfReader

import labfit
from labfit.charts import TIME, Chart, Image, Line
from labfit.cli.main import main
from labfit.errors import LabFitError
from labfit.report.figures import Figure

T = np.linspace(0, 4e-6, 50)
LINES = [Line("=$a$", T, 2e3 * T), Line("_b", T, -T, 1), Line("c", T[:5], T[:5], 2, error=T[:5])]
TRACE = Chart("Trace", TIME, ("Detector", "V"), LINES)


def text_of(path):
    return " ".join(page.extract_text() for page in PdfReader(path).pages)


@pytest.mark.parametrize(
    ("width", "millimetres"), [("single", 85), ("double", 175), ("12 cm", 120)]
)
def test_a_pdf_has_its_width_and_its_fonts(width, millimetres, tmp_path):
    Figure([TRACE], True, True).write(path := tmp_path / "a.pdf", width)
    (page,) = PdfReader(path).pages
    assert page.mediabox.width == pytest.approx(millimetres / 25.4 * 72, abs=0.01)
    for font in page["/Resources"]["/Font"].values():
        assert "/FontFile2" in font["/DescendantFonts"][0]["/FontDescriptor"]
    for words in "Time (µs)", "Detector (mV)", "=$a$", "_b", "Simulated, digital recurrence":
        assert words in text_of(path)


def test_an_svg_keeps_its_text_and_a_png_has_its_resolution(tmp_path):
    Figure([TRACE], False).write(tmp_path / "a.svg")
    texts = [each.text for each in ElementTree.parse(tmp_path / "a.svg").findall(".//{*}text")]
    assert "Time (µs)" in texts and "Simulated" not in texts
    Figure([TRACE], False).write(tmp_path / "a.png", "4in", 150)
    assert imread(tmp_path / "a.png").shape[1] == 600


def test_a_table_has_every_point_in_plain_units(tmp_path):
    Figure([TRACE], True).write(tmp_path / "a.csv")
    table = pd.read_csv(tmp_path / "a.csv")
    np.testing.assert_allclose(table["Time (s)"], T)
    np.testing.assert_allclose(table["Detector: =$a$ (V)"], 2e3 * T)
    np.testing.assert_allclose(table["Time of Detector: c (s)"].dropna(), T[:5])
    assert "Detector: c, standard deviation (V)" in table and table["simulated"][0] == 1

    counts = Image("Examples", np.array([[1.0, 2], [3, 4]]), ["=x", "y"])
    Figure([Chart("", ("Said", ""), ("True", ""), image=counts)], False).write(tmp_path / "b.csv")
    assert pd.read_csv(tmp_path / "b.csv").iloc[1, :3].tolist() == ["y", "'=x", 2]


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("a.jpg", {}, "must end in"),
        ("a.pdf", {"width": "wide"}, "single, double"),
        ("a.pdf", {"width": 3.3}, "50 mm"),
        ("a.png", {"dpi": 1e5}, "resolution"),
    ],
)
def test_a_bad_request_is_refused(name, options, words, tmp_path):
    with pytest.raises(LabFitError, match=words):
        Figure([TRACE], False).write(tmp_path / name, **options)
    assert not list(tmp_path.glob("*.*"))


def test_the_command_draws_a_measurement(tmp_path, capsys):
    labfit.measure("bifurcation", "sim:host:1", source := tmp_path / "a.h5", changes={"steps": 9})
    with pytest.raises(SystemExit):
        main(["figure", str(source), "--out", str(out := tmp_path / "a.pdf"), "--json"])
    assert json.loads(capsys.readouterr().out)["plot"] == "all"
    assert "Loop gain" in text_of(out) and "Simulated, digital recurrence" in text_of(out)
    with pytest.raises(LabFitError, match="Use one of all"):
        labfit.write_figure(source, tmp_path / "b.pdf", "loss")


def test_every_page_and_figure_of_a_host_run_says_that_the_recurrence_was_digital(
    trained, tmp_path
):
    run = trained("digits", "sim:host:3", ("training.steps", 30), ("in_loop.shots", 1))
    labfit.write_report(run, report := tmp_path / "report.pdf")
    assert all("DIGITAL" in page.extract_text() for page in PdfReader(report).pages)
    text = " ".join(text_of(report).split())
    assert "the computer closed the loop" in text and "Gain (dB)" in text
    for place, block in labfit.Trained(run).calibration().findings():
        assert f"{place} {block}" in text
    names = labfit.write_figure(run, tmp_path / "a.svg")
    assert "digital recurrence" in (tmp_path / "a.svg").read_text(encoding="utf-8")
    assert names == ["training", "test", "signals", "drift", "blocks", "fit"]
    for name in names:
        labfit.write_figure(run, tmp_path / f"{name}.csv", name)
        assert pd.read_csv(tmp_path / f"{name}.csv")["digital recurrence"][0] == 1
