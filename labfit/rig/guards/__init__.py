"""What keeps a real bench from harm: watched outputs, locks, and measured loads."""
