import json
import subprocess
import sys

import pytest

from bathyrestore.errors import SettingsError
from bathyrestore.io.atomic import atomic_path
from bathyrestore.runtime.resume import OutputFolder


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "a.txt").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(tmp_path / "a.txt") as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_two_runs_cannot_share_a_folder(tmp_path):
    for _ in range(2):  # a new folder, then a used one
        with OutputFolder(tmp_path), pytest.raises(SettingsError, match="another run"):
            OutputFolder(tmp_path).__enter__()


def test_a_job_is_redone_when_its_output_was_damaged(tmp_path):
    path = tmp_path / "a.txt"
    with OutputFolder(tmp_path) as folder:
        folder.claim([path])
        path.write_text("whole")
        folder.record("job", "key", [path], {"answer": 1})
        assert folder.finished("job", "key") == {"answer": 1}
        assert folder.finished("job", "other key") is None
        path.write_text("cut")
        assert folder.finished("job", "key") is None


def test_the_schema_has_the_commands_option_names(cli):
    commands = json.loads(cli("schema").stdout)["commands"]
    assert {"water-level", "reference", "method"} <= set(commands["survey"]["properties"])
    assert commands["mask"]["properties"]["for"]["default"] == "colmap"


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("cli.main", "numpy"),
        ("steps.survey", "torch"),
        ("steps.train", "rasterio"),
        ("steps.simulate_pairs", "rasterio"),
    ],
)
def test_a_command_imports_only_what_it_needs(module, absent):
    script = f"import sys, bathyrestore.{module}; print({absent!r} in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
