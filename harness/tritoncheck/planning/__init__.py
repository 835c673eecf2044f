"""Turns the user's options into the list of checks that a run will try."""
