"""Tests one of the user's own models through its config and the protocol alone, whatever its backend."""
