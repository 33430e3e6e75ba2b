"""`labfit identify`: the blocks of any system, from recordings of its input and output."""
