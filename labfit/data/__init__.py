"""Data sets and users' files."""
