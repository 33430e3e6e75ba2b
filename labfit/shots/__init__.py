"""From signals to volts and back: pre-distortion, probes, alignment and playing."""
