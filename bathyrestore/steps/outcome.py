"""What every step returns."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Outcome:
    summary: list[str] = field(default_factory=list)
    """Lines for a person to read."""
    outputs: dict[str, Path] = field(default_factory=dict)
    """The main files and folders written, by role."""
    failures: list[str] = field(default_factory=list)
    """One line for each input that was skipped."""

    def __add__(self, later: "Outcome") -> "Outcome":
        return Outcome(
            self.summary + later.summary,
            self.outputs | later.outputs,
            list(dict.fromkeys(self.failures + later.failures)),
        )
