"""Recordings of runs: their layout, writing, reading and conversion."""
