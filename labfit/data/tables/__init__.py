"""Users' tables and series."""
