"""Traces that oscilloscopes save."""
