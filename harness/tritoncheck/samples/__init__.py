"""Samples, which are the requests that the user's models are sent: read from files, or made up."""
