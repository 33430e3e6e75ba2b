"""The light and the dark look. Curves take Okabe and Ito's colour-blind-safe colours."""

from dataclasses import asdict, dataclass
from string import Template

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QColor, QPalette
from PyQt6.QtWidgets import QApplication

CHOICES = ("System", "Light", "Dark")


@dataclass(frozen=True)
class Theme:
    window: str
    card: str
    field: str
    border: str
    text: str
    muted: str
    accent: str
    on_accent: str
    tint: str
    bad: str
    bad_tint: str
    curves: tuple[str, ...]

    def curve(self, index: int) -> str:
        """A negative index is the neutral colour."""
        return self.muted if index < 0 else self.curves[index % len(self.curves)]

    def pale(self, index: int) -> QColor:
        """For a wide curve that lies under another."""
        both = zip(QColor(self.curve(index)).getRgb(), QColor(self.card).getRgb(), strict=True)
        return QColor(*(round(0.55 * (a or 0) + 0.45 * (b or 0)) for a, b in both))


LIGHT = Theme(
    "#eef1f4", "#ffffff", "#ffffff", "#cdd4db", "#1b232b", "#5a6672", "#0072b2", "#ffffff",
    "#dcebf5", "#b3261e", "#fdeae8",
    ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"),
)  # fmt: skip
DARK = Theme(
    "#15191e", "#1e242b", "#12161a", "#36404a", "#e3e8ed", "#98a5b1", "#56b4e9", "#0b1620",
    "#22384a", "#ff9a8f", "#43211f",
    ("#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#f0e442", "#d55e00", "#ffffff"),
)  # fmt: skip
current = LIGHT

SHEET = Template("""
QToolTip { background: $card; color: $text; border: 1px solid $border; padding: 4px; }
#card { background: $card; border: 1px solid $border; border-radius: 6px; }
#bar { background: $card; border-bottom: 1px solid $border; }
#title { font-weight: 600; }
#figure { font-size: 12pt; font-weight: 600; }
#muted { color: $muted; }
#locked { color: $muted; background: $window; border-radius: 3px; padding: 3px 4px; }
#problem { color: $bad; }
#banner { background: $bad_tint; border: 1px solid $bad; border-radius: 6px; }
#rail { background: $card; border: none; border-right: 1px solid $border; outline: none; }
#rail::item { padding: 0 10px; border-left: 3px solid transparent; }
#rail::item:selected { background: $tint; color: $text; border-left: 3px solid $accent; }
#badge { border-radius: 4px; padding: 5px 10px; font-weight: 700; border: 1px solid $border; }
#badge[state="simulated"] { background: #0072b2; color: white; border-color: #0072b2; }
#badge[state="real"], #badge[state="unsure"] { background: #b8330a; color: white; }
#badge[state="on"] { background: #f5b81f; color: black; border-color: #c98f00; }
#badge[state="off"], #badge[state="unknown"] { color: $muted; }
#button, #primary { border: 1px solid $border; border-radius: 4px; padding: 4px 4px; }
#button { background: $card; }
#button:hover, #button:focus, #primary:focus { background: $tint; color: $text; }
#primary { background: $accent; color: $on_accent; border-color: $accent; font-weight: 600; }
#button:disabled, #primary:disabled { background: $window; color: $muted; border-color: $border; }
#stop { background: #c81e1e; color: white; border: none; border-radius: 5px; padding: 6px 22px;
        font-size: 12pt; font-weight: 800; }
#stop:hover, #stop:pressed { background: #9e1414; }
QLineEdit { background: $field; border: 1px solid $border; border-radius: 3px; padding: 2px 3px; }
QLineEdit:focus { border-color: $accent; }
QLineEdit[state="wrong"] { border-color: $bad; background: $bad_tint; }
QCheckBox::indicator:unchecked { background: $field; border: 1px solid $muted; }
QProgressBar { background: $window; border: none; border-radius: 3px; max-height: 6px; }
QProgressBar::chunk { background: $accent; border-radius: 3px; }
QTabWidget::pane { border: none; border-top: 1px solid $border; }
QTabBar::tab { padding: 6px 9px; color: $muted; border-bottom: 2px solid transparent; }
QTabBar::tab:selected { color: $text; border-bottom: 2px solid $accent; }
#notes { background: $card; border: 1px solid $border; border-radius: 3px; }
QTreeWidget, QPlainTextEdit { background: $card; border: 1px solid $border; border-radius: 6px; }
QTreeWidget::item { padding: 3px 2px; }
QTreeWidget::item:selected { background: $tint; color: $text; }
QHeaderView { background: transparent; }
QHeaderView::section { background: transparent; color: $muted; border: none; padding: 4px 5px;
                       border-bottom: 1px solid $border; }
QScrollArea, #page { background: transparent; border: none; }
QSplitter::handle { background: transparent; }
""")


def apply(app: QApplication, choice: str) -> str:
    """Set the palette, and return the style sheet that goes with it."""
    global current
    hints = app.styleHints()
    system_dark = hints is not None and hints.colorScheme() == Qt.ColorScheme.Dark
    current = t = DARK if choice == "Dark" or (choice == "System" and system_dark) else LIGHT
    palette, role = QPalette(QColor(t.card), QColor(t.window)), QPalette.ColorRole
    colours = {
        t.text: (role.WindowText, role.Text, role.ButtonText),
        t.muted: (role.PlaceholderText,),
        t.accent: (role.Highlight, role.Accent),
    }
    for colour, roles in colours.items():
        for each in roles:
            palette.setColor(each, QColor(colour))
            palette.setColor(QPalette.ColorGroup.Disabled, each, QColor(t.muted))
    palette.setColor(role.Base, QColor(t.field))
    palette.setColor(role.HighlightedText, QColor(t.on_accent))
    app.setPalette(palette)
    return SHEET.substitute(asdict(t))
