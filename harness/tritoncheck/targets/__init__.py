"""Prepares the Triton under test: an image, an install or an embedded release."""
