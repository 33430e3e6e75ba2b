"""Run files, the notes beside them, and files of waveforms."""
