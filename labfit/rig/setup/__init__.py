"""Setting up a new rig: its first file, and confirming its loads."""
