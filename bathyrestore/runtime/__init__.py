"""Tiles, tasks, progress, resume and the device."""
