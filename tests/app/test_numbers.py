"""Numbers are taken as typed or refused, and are shown as a person would write them."""

import pytest
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QAbstractSpinBox

from labfit.app.forms.number import Number
from labfit.settings import si, with_error


def enter(qtbot, box, text, key=Qt.Key.Key_Return):
    box.lineEdit().selectAll()
    box.lineEdit().insert(text)
    if key:
        qtbot.keyClick(box, key)


def test_a_set_point_beyond_its_limit_is_refused_and_nothing_moves(operator, server, rig_file):
    bench = operator.window.bench
    operator.window.open(rig_file)
    operator.do(bench, "Play once")
    before = server.bench.laser_amps, server.bench.bias_volts
    for box, text in (bench.laser.box, "150"), (bench.bias.box, "20"):
        box.lineEdit().selectAll()
        operator.qtbot.keyClicks(box, text)
        operator.qtbot.keyClick(box, Qt.Key.Key_Return)
        operator.settle()
        assert f"“{text}” is refused" in operator.error and text not in box.text()
    shots = server.bench.shots
    enter(operator.qtbot, bench.laser.box, "150", key=None)
    operator.do(bench, "Play")  # a button takes no focus
    assert "refused" in operator.error and server.bench.shots == shots
    assert (server.bench.laser_amps, server.bench.bias_volts) == before


def test_every_number_field_refuses(operator):
    boxes = operator.window.findChildren(QAbstractSpinBox)
    assert len(boxes) > 5 and {type(box) for box in boxes} == {Number}


@pytest.mark.parametrize(
    ("unit", "text", "value"),
    [
        ("mA", "12.345", 12.345), ("mA", "0.05 A", 50), ("mA", "100mA", 100), ("mA", "500 µA", 0.5),
        ("Hz", "0.02 kHz", 20), ("Vπ", "1.5 Vπ", 1.5), ("", "1e1", 10), ("min", "5 min", 5),
        ("mA", "100.001", None), ("mA", "-1", None), ("mA", "1,5", None), ("mA", "5 V", None),
        ("mA", "nan", None), ("", "ten", None), ("V", "1 MV", None), ("min", "2 h", None),
    ],
)  # fmt: skip
def test_a_number_is_taken_exactly_or_refused(qtbot, unit, text, value):
    qtbot.addWidget(box := Number("It", unit, 0, 100, 7))
    refusals = []
    box.refused.connect(refusals.append)
    enter(qtbot, box, text)
    assert (box.value(), len(refusals)) == ((7, 1) if value is None else (pytest.approx(value), 0))


def test_values_have_one_micro_sign_and_no_more_digits_than_their_uncertainty():
    assert si(6.3e-6, "s") == "6.3 µs"
    assert with_error(39.618e-12, 260e-12, "s") == ("40 ps", "260 ps")
    assert with_error(6.31234e-6, 1.26e-9, "s") == ("6.3123 µs", "0.0013 µs")
    assert with_error(-0.00004, 0.012, "rad") == ("0.000 rad", "0.012 rad")
    assert with_error(1.0, 0.02, "") == ("1.000", "0.020")
