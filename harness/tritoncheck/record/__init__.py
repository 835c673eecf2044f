"""The stored run: its format, and the code that writes, finds and reads it."""
