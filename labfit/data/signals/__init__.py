"""Users' signals to classify."""
