"""What a network runs on, and how a recipe and its weights are made to suit it."""
