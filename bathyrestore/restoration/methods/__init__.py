"""One module a restoration method."""
