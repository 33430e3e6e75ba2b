#!/usr/bin/env python3
"""Run LabFit from this folder, installing it into .venv first if need be.

python3 start.py [labfit arguments]
python3 start.py test [pytest arguments]
"""

import hashlib
import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(extras: str) -> None:
    """Unless this folder's present pyproject.toml is installed already."""
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    stamps = [VENV / "installed", *([VENV / f"installed-{extras}"] if extras else [])]
    if PYTHON.exists() and stamps[-1].exists() and stamps[-1].read_text() == wanted:
        return
    print("Installing LabFit into .venv. The first time, this takes minutes.", file=sys.stderr)
    try:
        if not (PYTHON.exists() and stamps[0].exists()):
            venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
        target = f".[{extras}]" if extras else "."
        command = [str(PYTHON), "-m", "pip", "install", "--quiet", "--editable", target]
        subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(
            f"The installation failed: {error}\n"
            "Check the network connection. On Debian or Ubuntu, install python3-venv."
        )
    for stamp in stamps:
        stamp.write_text(wanted)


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
        *(["pytest", *arguments[1:]] if testing else ["labfit", *arguments]),
    ]
    if os.name != "nt":
        os.execv(PYTHON, command)  # so that signals reach LabFit, which turns the outputs off
    # Windows sends Ctrl-C to both processes. This one must wait while the other stops safely.
    signal.signal(signal.SIGINT, lambda *_: None)
    sys.exit(subprocess.call(command))


if __name__ == "__main__":
    main()
