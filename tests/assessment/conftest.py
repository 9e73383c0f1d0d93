from contextlib import ExitStack

import pytest

from bathyrestore.assessment.comparison import Assessment
from bathyrestore.settings.assess import AssessSettings
from tests.assessment.scenes import bed_m, write_raster


@pytest.fixture
def truth(tmp_path):
    return write_raster(tmp_path / "truth.tif", bed_m())


@pytest.fixture
def report_of(tmp_path):
    """The report's data, without its files. The water is at 0 m unless the test says otherwise."""

    def run(surfaces, reference, **options):
        options = {"water_level_m": 0, "output": tmp_path} | options
        settings = AssessSettings(surfaces=surfaces, reference=reference, **options)
        with ExitStack() as stack:
            return Assessment(settings, stack).run().report

    return run


@pytest.fixture
def scores(report_of):
    return lambda *inputs, **options: report_of(*inputs, **options).surfaces[0]
