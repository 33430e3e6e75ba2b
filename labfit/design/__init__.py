"""Examining a recipe before it runs: preview, delay planning and gradient checks."""
