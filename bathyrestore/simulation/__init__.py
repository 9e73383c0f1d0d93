"""A through-water renderer whose scenes have exact truth."""
