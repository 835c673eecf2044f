"""Runs programs as processes or in containers. Runtimes know nothing of models."""
