"""The restoration methods. A new one is a module here and an entry in `METHODS`."""

from collections.abc import Callable

from bathyrestore.io.weights import read_weights
from bathyrestore.restoration.contract import Restorer
from bathyrestore.restoration.glint import SHIPPED_WEIGHTS
from bathyrestore.restoration.methods.hedley import Hedley
from bathyrestore.restoration.methods.inpaint import Inpaint
from bathyrestore.restoration.methods.stillwater import Stillwater
from bathyrestore.settings.restore import RestoreOptions


def _stillwater(options: RestoreOptions) -> Restorer:
    path = options.weights or SHIPPED_WEIGHTS / "stillwater.onnx"
    return Stillwater(read_weights(path, "stillwater"), options.device)


METHODS: dict[str, Callable[[RestoreOptions], Restorer]] = {
    "stillwater": _stillwater,
    "inpaint": lambda _: Inpaint(),
    "hedley": lambda _: Hedley(),
    "none": lambda _: Restorer(),
}
