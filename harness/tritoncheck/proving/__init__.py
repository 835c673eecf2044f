"""Shows that a case catches its bug, and finds the release where the bug came or went."""
