"""The controller as a plain object, and its checkpoints."""
