"""Instruments as their remote interfaces show them, all wired to one simulated bench."""
