"""Forms and the editors in them."""
