"""The glint detector, the restorer contract and the methods."""
