"""Where a server runs. Runtimes know nothing of models."""
