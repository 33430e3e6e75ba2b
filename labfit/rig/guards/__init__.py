"""What keeps a bench and its records from harm: watched outputs, locks, loads and ranges."""
