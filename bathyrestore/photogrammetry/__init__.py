"""From overlapping photos to a bed, with rays traced through the water."""
