"""Cameras, the water surface, and light's path through it."""
