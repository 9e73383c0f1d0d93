"""The 95% bound on a predicted depth, learned from the errors on held-out labels."""

import math

import numpy as np

_CONFIDENCE = 0.95
_MOST_ERRORS = 50_000
_LEAST_M = 0.05


def _terms(depth_m: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    return np.array([np.ones_like(depth_m), depth_m**2, doubt**2])


def bound_m(coefficients: np.ndarray, depth_m: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    return np.sqrt(coefficients @ _terms(depth_m, doubt)).clip(_LEAST_M)


def calibrate(depth_m: np.ndarray, doubt: np.ndarray, error_m: np.ndarray) -> np.ndarray:
    """The variance's three terms by maximum likelihood, then scaled as in split conformal
    prediction, so that the bound holds 95% of the errors."""
    from scipy.optimize import minimize

    step = math.ceil(len(error_m) / _MOST_ERRORS)
    terms, squares = _terms(depth_m[::step], doubt[::step]), error_m[::step] ** 2 + 1e-6
    units = squares.mean() / (terms.mean(axis=1, dtype=float) + 1e-9)

    def misfit(shares: np.ndarray) -> float:
        variance = shares * units @ terms
        return float(np.mean(np.log(variance) + squares / variance))

    coefficients = units * minimize(misfit, np.full(3, 1 / 3), bounds=[(0.02, 3)] * 3).x
    level = min(1, _CONFIDENCE * (1 + 1 / len(squares)))
    return coefficients * np.quantile(squares / (coefficients @ terms), level, method="higher")
