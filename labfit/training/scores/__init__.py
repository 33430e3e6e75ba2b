"""A network's score, and the baselines that say what it is worth."""
