import numpy as np
import pytest

from bathyrestore.sdb.methods.baselines import log_excess, log_ratio, regress

DEPTH_M = np.linspace(0.5, 12, 50)


def test_lyzenga_inverts_exponential_attenuation():
    deep = np.array([0.03, 0.02])
    reflectance = deep + [0.2, 0.25] * np.exp(-np.outer(DEPTH_M, [0.1, 0.17]))
    terms = log_excess(reflectance, deep)
    line = regress(terms, DEPTH_M, np.ones(50))
    np.testing.assert_allclose(terms @ line[:-1] + line[-1], DEPTH_M, atol=1e-6)
    assert np.isnan(log_excess(deep[None], deep)).all()


def test_stumpf_recovers_its_constants_and_ignores_dark_pixels():
    green = np.linspace(0.2, 0.02, 50)
    reflectance = np.c_[(1000 * green) ** ((DEPTH_M + 41) / 43) / 1000, green]
    reflectance[:3] = [[0.001, 0.1], [0.1, 0.001], [0, -1]]
    terms = log_ratio(reflectance)
    assert np.isnan(terms[:3]).all()
    assert regress(terms, DEPTH_M, np.ones(50)) == pytest.approx([43, -41])
