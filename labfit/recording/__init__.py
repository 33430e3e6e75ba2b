"""Run files and export."""
