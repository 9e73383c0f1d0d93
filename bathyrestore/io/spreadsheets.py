"""Keeping users' text as text in the CSV files that we write."""

import csv
import io
from typing import Any


def csv_bytes(rows: list[dict[str, Any]], columns: list[str]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns)
    writer.writeheader()
    writer.writerows(rows)
    # Excel needs the byte-order mark, but only for names beyond ASCII.
    return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig")


def as_text(name: str) -> str:
    """Spreadsheets run a cell that starts like a formula."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name
