"""Holds what a case touches: its declaration, the `triton` fixture, the server and the assertions."""
