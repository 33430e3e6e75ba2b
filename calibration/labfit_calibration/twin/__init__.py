"""From shots to a twin: first guesses, the joint fit and the choice of blocks."""
