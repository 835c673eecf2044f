"""A server's life, from its command line to its end, and the pool that decides when one is reused."""
