import pytest
from click.testing import CliRunner

from bathyrestore.cli.main import main


@pytest.fixture(scope="session")
def cli():
    """Run a command in this process. A bug's traceback fails the test."""

    def run(*arguments):
        return CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)

    return run
