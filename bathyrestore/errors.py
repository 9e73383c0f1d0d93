"""Mistakes a user can put right. Each message is one line: the file, the cause and the remedy."""


class BathyRestoreError(Exception):
    exit_status = 1


class SettingsError(BathyRestoreError):
    """The call itself is wrong."""

    exit_status = 2


class InputError(BathyRestoreError):
    """An input file cannot be used."""
