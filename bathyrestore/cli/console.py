"""What the user sees: progress bars and plain lines, or one JSON object a line."""

import json
import logging

import click
from tqdm import tqdm

from bathyrestore.steps.outcome import Outcome


class TextConsole(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._bar: tqdm | None = None

    def progress(self, stage: str, done: int, total: int) -> None:
        if self._bar is None or self._bar.desc != stage:
            self._close_bar()
            layout = "{desc:<16}{percentage:3.0f}%|{bar}| {n}/{total} [{elapsed}<{remaining}]"
            self._bar = tqdm(desc=stage, total=total, bar_format=layout, disable=None)
            self._bar.desc = stage
        self._bar.total = total
        self._bar.update(done - self._bar.n)

    def emit(self, record: logging.LogRecord) -> None:
        self.tell(record.levelname.lower(), record.getMessage())

    def tell(self, level: str, message: str) -> None:
        with tqdm.external_write_mode():
            click.echo(message if level == "info" else f"{level.title()}: {message}", err=True)

    def finish(self, outcome: Outcome) -> None:
        self._close_bar()
        for line in outcome.summary:
            click.echo(line)
        for failure in outcome.failures:
            self.tell("failed", failure)

    def _close_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()


class JsonConsole(TextConsole):
    def progress(self, stage: str, done: int, total: int) -> None:
        click.echo(json.dumps({"stage": stage, "done": done, "total": total}))

    def tell(self, level: str, message: str) -> None:
        click.echo(json.dumps({level: message}))

    def finish(self, outcome: Outcome) -> None:
        click.echo(json.dumps(vars(outcome), default=str))
