"""Whether a target may ship, decided from runs' records and the policy alone."""
