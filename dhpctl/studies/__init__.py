"""Many runs at once: the papers' experiments, and sweeps over any scenario."""
