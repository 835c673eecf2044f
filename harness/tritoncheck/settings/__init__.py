"""Defines what the user configures: `tritoncheck.toml`, its policy, and the table of command-line options."""
