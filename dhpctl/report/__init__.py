"""One offline page about recorded runs."""
