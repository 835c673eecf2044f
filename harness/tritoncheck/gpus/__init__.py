"""Finds out which GPUs exist, which this job may use, and what is on them."""
