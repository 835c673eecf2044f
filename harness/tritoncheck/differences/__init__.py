"""Finds every way in which the candidate differs from production. It reads what was recorded, and sends nothing."""
