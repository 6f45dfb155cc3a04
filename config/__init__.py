"""Scenarios: the schema, the file reader and the shipped files."""
