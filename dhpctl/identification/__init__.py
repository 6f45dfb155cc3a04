"""Learning a model of a plant from what it did."""
