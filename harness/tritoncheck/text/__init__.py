"""Asks a model for text: one request at a time, or under load."""
