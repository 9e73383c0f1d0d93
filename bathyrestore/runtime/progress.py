"""How long work reports its progress."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the units done and the total."""


def silent(stage: str, done: int, total: int) -> None:
    """Report to nobody."""
