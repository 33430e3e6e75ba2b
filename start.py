#!/usr/bin/env python3
"""Run LabFit from this folder, installing it into .venv first if need be.

python3 start.py [labfit arguments]
python3 start.py test [pytest arguments]
"""

import hashlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
FIRST_IMPORTS = "import labfit.cli.main; labfit.train; import sklearn.datasets, pyqtgraph"


def step(title: str, *arguments: str, python: str | Path = PYTHON) -> tuple[bool, str]:
    """Run Python, and show how it is getting on. Gives whether it worked, and what it printed."""
    began, live = time.monotonic(), sys.stderr.isatty()
    print(f"{title}...", end="" if live else "\n", file=sys.stderr, flush=True)
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        with (
            log.open("wb") as out,
            subprocess.Popen([python, *arguments], cwd=ROOT, stdout=out, stderr=out) as process,
        ):
            while process.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.5 if live else 3)
                printed = log.read_text("utf-8", "replace")
                news = printed.strip().rpartition("\n")[2].strip()
                doing = (
                    news
                    if process.returncode is None
                    else "failed"
                    if process.returncode
                    else "done"
                )
                line = f"{title}, {time.monotonic() - began:.0f} s: {doing}".rstrip(": ")
                line = f"\r{line:78.78}" if live else f"{line:.100}\n"
                print(line, end="", file=sys.stderr, flush=True)
    print(end="\n" * live, file=sys.stderr)
    return process.returncode == 0, printed


def require(title: str, *arguments: str, python: str | Path = PYTHON) -> None:
    worked, printed = step(title, *arguments, python=python)
    if not worked:
        sys.exit(
            f"{printed}\nThe installation failed. Check the network connection. "
            "On Debian or Ubuntu, install python3-venv."
        )


def install_quickly(target: str) -> bool:
    """With uv, unless pip has been told where to get packages: uv would not obey that."""
    settings = subprocess.run([PYTHON, "-m", "pip", "config", "list"], capture_output=True).stdout
    if re.search(rb"\.(index-url|no-index|proxy)=", settings):
        return False
    uv = ("-m", "uv", "--system-certs", "pip", "install", "--python", str(PYTHON), "-e", target)
    return (
        step("Fetching the installer", "-m", "pip", "install", "uv>=0.11")[0]
        and step("Installing LabFit and its libraries", *uv)[0]
    )


def install(extras: str) -> None:
    """Unless this folder's present pyproject.toml is installed already."""
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    stamps = [VENV / "installed", *([VENV / f"installed-{extras}"] if extras else [])]
    if PYTHON.exists() and stamps[-1].exists() and stamps[-1].read_text() == wanted:
        return
    if not (PYTHON.exists() and stamps[0].exists()):
        require("Making .venv", "-m", "venv", str(VENV), python=sys.executable)
    target = f".[{extras}]" if extras else "."
    if not install_quickly(target):
        require("Installing with pip, which takes minutes", "-m", "pip", "install", "-e", target)
    # Python compiles each library at its first import, which would be a silent wait.
    step("Preparing the libraries", "-c", FIRST_IMPORTS)
    for stamp in stamps:
        stamp.write_text(wanted)


def pytest_arguments(arguments: list[str]) -> list[str]:
    """Files of tests run side by side, unless tests are picked out or watched."""
    alone = any(a.startswith(("-k", "-s", "--pdb")) or ".py" in a for a in arguments)
    # One more than the cores, because many tests wait for emulated instruments.
    workers = ["-n", str(min((os.cpu_count() or 1) + 1, 4)), "--dist", "loadfile"]
    return arguments if alone else [*workers, *arguments]


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 - this is the check for it
        sys.exit("LabFit needs Python 3.11 or newer.")
    arguments = sys.argv[1:]
    testing = arguments[:1] == ["test"]
    install(arguments[0] if arguments[:1] in (["test"], ["sweep"]) else "")
    if testing:
        os.chdir(ROOT)
    command = [
        str(PYTHON),
        "-m",
        *(["pytest", *pytest_arguments(arguments[1:])] if testing else ["labfit", *arguments]),
    ]
    if os.name != "nt":
        os.execv(PYTHON, command)  # so that signals reach LabFit, which turns the outputs off
    # Windows sends Ctrl-C to both processes. This one must wait while the other stops safely.
    signal.signal(signal.SIGINT, lambda *_: None)
    sys.exit(subprocess.call(command))


if __name__ == "__main__":
    main()
