import os

import pytest
from click.testing import CliRunner

from bathyrestore.cli.main import main

# Tests run side by side, where torch's threads would only spin against each other.
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session")
def cli():
    """Run a command in this process. A bug's traceback fails the test."""

    def run(*arguments):
        return CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)

    return run
