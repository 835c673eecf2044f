"""The dynamic batcher's limits and timeouts."""
