"""The training loop, its data and its losses. It knows no particular network."""
