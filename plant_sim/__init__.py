"""The plant process."""
