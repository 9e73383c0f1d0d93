"""The `run` command: the steps of a TOML pipeline, all checked before the first starts."""

import tomllib
from pathlib import Path
from typing import Any

from bathyrestore.errors import SettingsError
from bathyrestore.runtime.progress import Progress, silent
from bathyrestore.settings.base import PathContext, Settings
from bathyrestore.settings.survey import RunSettings
from bathyrestore.steps.commands import COMMANDS, Command
from bathyrestore.steps.outcome import Outcome

PIPELINE_FORMAT = 1


def run(settings: RunSettings, progress: Progress = silent) -> Outcome:
    path = settings.pipeline
    steps = _read_steps(path)
    pending: tuple[Path, ...] = ()
    for number, step in enumerate(steps, 1):
        _, checked = _parse(path, number, step, pending)
        pending += (dict(checked)["output"].resolve(),)
    outcome = Outcome()
    for number, step in enumerate(steps, 1):
        command, checked = _parse(path, number, step, ())
        outcome += command.run(checked, progress)
    return outcome


def _read_steps(path: Path) -> list[dict[str, Any]]:
    try:
        content = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise SettingsError(
            f"{path} is not UTF-8 TOML: {error}. Put paths with backslashes in 'single quotes'."
        ) from None
    if content.pop("format", PIPELINE_FORMAT) != PIPELINE_FORMAT:
        raise SettingsError(f"{path} is not in format {PIPELINE_FORMAT}; upgrade bathyrestore.")
    steps = content.pop("step", None)
    tables = isinstance(steps, list) and steps and all(isinstance(step, dict) for step in steps)
    if content or not tables:
        found = f"has the unknown key {next(iter(content))!r}" if content else "has no steps"
        raise SettingsError(f'{path} {found}; start each step with [[step]] and command = "...".')
    return steps


def _parse(
    path: Path, number: int, step: dict[str, Any], pending: tuple[Path, ...]
) -> tuple[Command, Settings]:
    values = dict(step)
    name = str(values.pop("command", ""))
    known = [command for command in COMMANDS if command != "run"]
    if name not in known:
        raise SettingsError(f"{path}, step {number}: command must be one of {', '.join(known)}.")
    if isinstance(values.get("output"), str):
        values["output"] = path.parent / values["output"]
    try:
        context = PathContext(path.parent, pending)
        return COMMANDS[name], COMMANDS[name].settings.model_validate(values, context=context)
    except SettingsError as error:
        raise SettingsError(f"{path}, step {number} ({name}): {error}") from None
