"""Defines the stored run's format, and writes, finds and reads it."""
