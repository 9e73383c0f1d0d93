"""Accuracy statistics and the report."""
