"""Spectrally derived bathymetry: depth from colour."""
