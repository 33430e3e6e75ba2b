"""The window's panels, one to a file."""
