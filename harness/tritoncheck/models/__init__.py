"""The models that a server is given: those that a case writes, and those in the user's repository."""
