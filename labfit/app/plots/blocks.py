"""The blocks that a calibration found, in the order that a signal passes them."""

import re

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QGridLayout, QLabel, QSizePolicy, QWidget

from labfit.app.plots.plot import Plot, link
from labfit.app.widgets import GAP, column, holder, label, row
from labfit.charts import FREQUENCY
from labfit.settings import si
from labfit_calibration import plots
from labfit_calibration.calibration import Calibration
from labfit_calibration.twin.described import PLACES

FORWARD, BACK = ("generator", "driver", "modulator", "detector"), ("bias", "weights", "feedback")


class Blocks(QWidget):
    """The way from J to x is on top. Under it is what else is added before the driver."""

    def __init__(self) -> None:
        super().__init__()
        self.texts: dict[str, QLabel] = {}
        self._boxes: dict[str, QWidget] = {}
        self._chain = holder(grid := QGridLayout())
        grid.setSpacing(2)
        for place in (*FORWARD, *BACK):
            self.texts[place] = text = label(wrap=True)
            text.setAlignment(Qt.AlignmentFlag.AlignTop)
            name = label(PLACES.get(place, "Modulator"), "title")
            box = self._boxes[place] = holder(column(name, text, grow=text), "card", (8, 3))
            box.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        for index, place in enumerate(FORWARD):
            grid.addWidget(label("→" if index else "J →", "muted"), 0, 2 * index)
            grid.addWidget(self._boxes[place], 0, 2 * index + 1)
            grid.setColumnStretch(2 * index + 1, 1)
        grid.addWidget(label("→ x", "muted"), 0, 8)
        self._arrows: dict[str, list[QLabel]] = {}
        spans = {"bias": (1, 1), "weights": (3, 1), "feedback": (5, 3)}
        marks = {"bias": {0: "b →", 2: "↗"}, "weights": {4: "←"}, "feedback": {8: "← x"}}
        for place, (first, span) in spans.items():
            grid.addWidget(self._boxes[place], 2, first, 1, span)
            self._arrows[place] = [label(mark, "muted") for mark in marks[place].values()]
            for across, arrow in zip(marks[place], self._arrows[place], strict=True):
                grid.addWidget(arrow, 2, across)
        grid.addWidget(label("↑", "muted"), 1, 3, Qt.AlignmentFlag.AlignHCenter)
        self.gain = Plot("Filters", FREQUENCY, ("Gain", "dB"))
        self.phase = Plot("Filters' phase", FREQUENCY, ("Phase", "°"))
        self.curve = Plot("Driver's curve", ("Input", "rad"), ("Output", "rad"))
        link(self.gain, self.phase)
        responses = row(self.gain, self.phase, self.curve)
        self.setLayout(layout := column(self._chain, responses, grow=responses))
        layout.setContentsMargins(0, GAP, 0, 0)

    def clear(self, hint: str) -> None:
        self._chain.hide()
        self.curve.hide()
        for plot in self.gain, self.phase:
            plot.clear(hint)

    def show_calibration(self, made: Calibration) -> None:
        found, transfer = dict(made.findings()), made.transfer
        delays = ", ".join(si(delay, "s") for delay in transfer.loop.delays)
        always = {
            "modulator": f"a sine, with a Vπ of {si(transfer.v_pi, 'V')}",
            "feedback": f"delays of {delays}" if delays else "",
        }
        if made.feedback == "host":
            always["feedback"] = "no fibre: the computer closes the loop"
        for place, text in self.texts.items():
            phrases = filter(None, [always.get(place), found.get(PLACES.get(place, ""))])
            words = "; ".join(phrases) or "no filter found"
            words = re.sub(r"(?<=\d) ", "\N{NO-BREAK SPACE}", words)  # a unit stays with its number
            text.setText(words[0].upper() + words[1:])
        for place, present in ("bias", transfer.b_v_pi), ("weights", transfer.arms):
            for widget in self._boxes[place], *self._arrows[place]:
                widget.setVisible(bool(present))
        if isinstance(grid := self._chain.layout(), QGridLayout):
            first, span = (5, 3) if transfer.arms else (3, 5)
            grid.addWidget(self._boxes["feedback"], 2, first, 1, span)
        self._chain.show()
        self.curve.setVisible(bool(transfer.loop.curve))
        for index, plot in enumerate((self.gain, self.phase, self.curve)):
            if plot is not self.curve or transfer.loop.curve:
                plot.draw_chart(lambda index=index: plots.response_plots(made)[index])  # type: ignore[misc]
