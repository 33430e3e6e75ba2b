"""Identification of a rig, its twin, and drift tracking."""
