"""The kinds of model. A new one is a `Method`, an entry here, and a name in `ModelOptions`."""

from bathyrestore.sdb.contract import Method
from bathyrestore.sdb.methods.baselines import Lyzenga, Stumpf
from bathyrestore.sdb.methods.trees import Trees
from bathyrestore.sdb.methods.unet import Unet

METHODS: dict[str, type[Method]] = {
    "trees": Trees,
    "unet": Unet,
    "stumpf": Stumpf,
    "lyzenga": Lyzenga,
}
