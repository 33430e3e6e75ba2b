"""VISA and serial instruments."""
