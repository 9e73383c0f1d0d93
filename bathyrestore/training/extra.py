"""The `torch` extra, which only training needs."""

from importlib.util import find_spec

from bathyrestore.errors import SettingsError


def require_torch(who: str) -> None:
    if not all(map(find_spec, ("torch", "onnxscript"))):
        raise SettingsError(f'{who} needs torch; in the project folder run: pip install ".[torch]"')
