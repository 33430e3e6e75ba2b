"""What the panels share, and the work that they start."""
