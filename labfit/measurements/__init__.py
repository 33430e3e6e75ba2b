"""Characterising and aligning a rig."""
