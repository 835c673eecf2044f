"""Starts, watches and stops servers, and decides when one is reused."""
