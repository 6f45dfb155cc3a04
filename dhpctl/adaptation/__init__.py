"""Following the real plant: its state, the errors in its model, and the actor that suits it."""
