"""What keeps a bench and its records from harm: watched outputs, locks and ranges."""
