"""The rivals of `make compare` beyond those that `el-keras evaluate` has."""

from functools import partial

from ..extras import FromExtra

_pyg = partial(FromExtra, f"{__name__}.tuned_networks", extra="gnn", libraries=("torch", "torch_geometric"))
NETWORKS = {
    name: _pyg(name.replace("-", "_")) for name in ("gcn", "appnp", "graphsage", "correct-and-smooth")
}
NETWORKS_NOTE = (
    "gcn, appnp, graphsage and correct-and-smooth are built from PyTorch Geometric's layers. gcn is plain or "
    "residual, whichever validates better, and graphsage is residual. They and gradient-boosting get the "
    "attributes and the log degrees; with links alone, a learned vector for each node or the graph's "
    "leading singular vectors. Each stops early, and tunes its settings (depth, width, dropout, decay, the "
    "links' direction; hops and leaves for the trees) one after another for as long as the validation loss "
    "falls. Below 300 labels that is cross-validated on three folds. Their decision is the likeliest class, "
    "and One training is the refit at the chosen setting, which records.csv gives. correct-and-smooth needs "
    "classes, so a regression goes without it."
)
