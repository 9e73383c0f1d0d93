"""Clean imagery and true depths from drone and aerial photos of shallow water."""

__version__ = "0.1.0"
