"""Runs both sides of `tritoncheck compare`, times them in turns, and has the comparison signed off."""
