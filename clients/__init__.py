"""The wire protocol and the plant-side clients."""
