"""The simulated bench and its instrument emulators."""
