"""Puts models into a server's repository: those that a case writes, and those in the user's repository."""
