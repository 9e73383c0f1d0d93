"""The vertical limits of IHO S-44 (edition 6) and of the CATZOC zones."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Limit:
    key: str
    standard: str
    name: str
    a_m: float
    b: float

    def at(self, depth_m: np.ndarray) -> np.ndarray:
        """The allowed error in metres. S-44 adds its terms in quadrature, CATZOC linearly."""
        if self.standard == "S-44":
            return np.sqrt(self.a_m**2 + (self.b * depth_m) ** 2)
        return self.a_m + self.b * depth_m


LIMITS = (
    Limit("s44_exclusive", "S-44", "Exclusive Order", 0.15, 0.0075),
    Limit("s44_special", "S-44", "Special Order", 0.25, 0.0075),
    Limit("s44_order_1", "S-44", "Order 1a/1b", 0.5, 0.013),
    Limit("s44_order_2", "S-44", "Order 2", 1.0, 0.023),
    Limit("catzoc_a1", "CATZOC", "A1", 0.5, 0.01),
    Limit("catzoc_a2_b", "CATZOC", "A2/B", 1.0, 0.02),
    Limit("catzoc_c", "CATZOC", "C", 2.0, 0.05),
)
CONFIDENCE = 0.95
"""The share of checks that a limit must hold."""
