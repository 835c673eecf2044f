"""General helpers that know nothing of Triton, and the exceptions that every other package raises."""
