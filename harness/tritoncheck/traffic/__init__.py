"""Sends requests to a model by any way in, one at a time or many at once, and keeps all that comes back."""
