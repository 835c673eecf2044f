"""Examines and prepares a machine, for the commands `doctor`, `fetch` and `cache`."""
