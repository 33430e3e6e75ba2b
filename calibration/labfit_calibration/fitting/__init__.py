"""Fitting the blocks of a model to records, and finding which blocks it needs."""
