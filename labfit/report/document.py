"""A PDF of headings, text, tables and plots that flow down A4 pages."""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from labfit.charts import Chart
from labfit.files import new_file
from labfit.report.drawing import COLOURS, GREY, draw_column, plain, styled

WIDTH, HEIGHT, MARGIN = 8.27, 11.69, 0.8  # inches
SIZE, LEADING = 8.5, 1.45 / 72  # points, and inches a point


def _wrapped(text: str, inches: float, size: float) -> list[str]:
    width = int(inches * 72 / (0.61 * size))  # a fixed-width letter; others are narrower
    return [
        line
        for part in text.splitlines() or [""]
        for line in textwrap.wrap(part, width, break_on_hyphens=False) or [""]
    ]


class Document:
    def __init__(self, pdf: Any) -> None:
        self.pdf, self.pages = pdf, 0
        self.figure: Any = None
        self.name, self.stamp, self.y = "", "", 0.0

    def section(self, name: str, stamp: str) -> None:
        """Start a page. It and the following ones carry this name and stamp."""
        self.name, self.stamp = name, stamp
        self._new_page()

    def heading(self, text: str, room: float = 0.6, size: float = 11) -> None:
        """On a new page unless there is `room` for what follows."""
        self._make_room(room + 0.45)
        self.y += 0.12
        self.text(text, size=size, weight="bold")

    def text(self, text: str, size: float = SIZE, code: bool = False, **style: Any) -> None:
        if code:
            style["family"] = ["DejaVu Sans Mono", *matplotlib.rcParams["font.family"]]
        for line in _wrapped(text, WIDTH - 2 * MARGIN, size * (1 if code else 0.9)):
            self._make_room(size * LEADING)
            self._put(MARGIN, self.y, line, size=size, **style)
            self.y += size * LEADING
        self.y += 0.06

    def table(self, rows: Sequence[Sequence[str]], shares: Sequence[float], head: bool) -> None:
        widths = [(WIDTH - 2 * MARGIN) * share / sum(shares) for share in shares]
        for number, row in enumerate(rows):
            cells = [_wrapped(c, w - 0.08, 0.95 * SIZE) for c, w in zip(row, widths, strict=True)]
            for line in range(max(map(len, cells))):
                self._make_room(SIZE * LEADING)
                for column, lines in enumerate(cells):
                    colour = GREY if (number if head else column) == 0 else "black"
                    for text in lines[line : line + 1]:
                        self._put(MARGIN + sum(widths[:column]), self.y, text, color=colour)
                self.y += SIZE * LEADING
            self.y += 0.015
        self.y += 0.06

    def plots(
        self, height: float, rows: int = 1, columns: int = 1, left: float = 0.6, below: float = 0.5
    ) -> Any:
        """A grid of empty axes, with inches to their `left` and `below` for labels."""
        self._make_room(height)
        grid = self.figure.add_gridspec(rows, columns, wspace=0.33, hspace=0.3 + 0.04 * rows)
        grid.update(left=(MARGIN + left) / WIDTH, right=1 - MARGIN / WIDTH)
        grid.update(top=1 - (self.y + 0.22) / HEIGHT, bottom=1 - (self.y + height - below) / HEIGHT)
        self.y += height
        return grid.subplots(squeeze=False)

    def charts(self, height: float, *columns: Sequence[Chart], **margins: float) -> None:
        """Columns of equally many charts, side by side. An empty column is left blank."""
        grid = self.plots(height, len(columns[0]), len(columns), **margins)
        for axes, charts in zip(grid.T, columns, strict=True):
            draw_column(axes[: len(charts)], charts, (WIDTH - 2 * MARGIN) / len(columns) - 0.6)
            for unused in axes[len(charts) :]:
                unused.remove()
        self.figure.align_ylabels(grid[:, 0])

    def end_page(self) -> None:
        if self.figure:
            self.pdf.savefig(self.figure)

    def _new_page(self) -> None:
        self.end_page()
        self.figure, self.pages, self.y = Figure((WIDTH, HEIGHT)), self.pages + 1, MARGIN
        self._put(MARGIN, 0.45, self.name, longest=88 - len(self.stamp) * 5 // 4, color=GREY)
        self._put(WIDTH - MARGIN, 0.45, self.stamp, ha="right", color=COLOURS[1], weight="bold")
        self._put(WIDTH / 2, HEIGHT - 0.55, str(self.pages), ha="center", color=GREY)

    def _make_room(self, inches: float) -> None:
        if self.y + inches > HEIGHT - MARGIN:
            self._new_page()

    def _put(
        self, x: float, y: float, text: str, size: float = SIZE, longest: int = 999, **style: Any
    ) -> None:
        baseline = 1 - (y + size / 72) / HEIGHT
        self.figure.text(x / WIDTH, baseline, plain(text, longest), size=size, **style)


@contextmanager
def document(path: Path, title: str) -> Iterator[Document]:
    with (
        new_file(path) as draft,
        styled(),
        PdfPages(draft, metadata={"Title": title, "Creator": "LabFit"}) as pdf,
    ):
        pages = Document(pdf)
        yield pages
        pages.end_page()
