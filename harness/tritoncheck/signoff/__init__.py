"""Decides whether a target may ship, from the runs' records and the policy alone."""
