"""The live page of a running service."""
