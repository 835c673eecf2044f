"""Pure functions that turn evidence into findings, and a check's events into its verdict."""
