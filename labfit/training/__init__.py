"""Recipes, optimisers, the run loop and its events."""
