"""Showing that a case catches its bug, and finding the release where the bug came or went."""
