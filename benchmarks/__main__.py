"""Run one benchmark. Each module's `main` takes its own arguments and returns its figures."""

import json
import pkgutil
import sys
from importlib import import_module

import typer

import benchmarks

names = [m.name for m in pkgutil.iter_modules(benchmarks.__path__) if not m.name.startswith("_")]
if len(sys.argv) < 2 or sys.argv[1] not in names:
    sys.exit(f"usage: python -m benchmarks {{{','.join(names)}}} [--json] [--help]")

if __name__ == "__main__":
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command()(import_module(f"benchmarks.{sys.argv[1]}").main)
    arguments = [argument for argument in sys.argv[2:] if argument != "--json"]
    figures = app(arguments, prog_name=f"benchmarks {sys.argv[1]}", standalone_mode=False)
    if figures:
        print(json.dumps(figures, indent=None if "--json" in sys.argv else 2))
