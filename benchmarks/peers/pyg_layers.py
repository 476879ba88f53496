"""PyG's layers, with the weights of ours."""

import torch
from torch.nn import Linear, ReLU, Sequential
from torch_geometric import nn
from torch_geometric.utils import to_torch_csr_tensor

from benchmarks.peers.pyg import load


def gin(kind, **options):
    return kind(Sequential(Linear(7, 5), ReLU(), Linear(5, 5)), **options)


def state(name, w):
    """Our weights under PyG's names. A bipartite kernel has 7 rows for each kind of node."""
    if name.startswith("GIN"):
        own = {
            "eps": w["epsilon"][None],
            "nn.0.weight": w["hidden"].T,
            "nn.0.bias": w["hidden_bias"],
        }
        own |= {"nn.2.weight": w["kernel"].T, "nn.2.bias": w["bias"]}
        return own | (
            {"lin.weight": w["edge"].T, "lin.bias": w["edge_bias"]} if "edge" in w else {}
        )
    sources, targets, bias = w["kernel"][:7].T, w["kernel"][7:].T, {"bias": w["bias"]}
    if name.startswith("GraphSAGE"):
        return {
            "lin_l.weight": sources,
            "lin_l.bias": w["bias"],
            "lin_r.weight": w["residual"][7:].T,
        }
    if name.startswith("GCN"):
        return bias | {"lin.weight": sources}
    if name == "GATv2":
        own = {"lin_l.weight": sources, "lin_r.weight": w["target"].T, "att": w["attention"][None]}
        return bias | own | dict.fromkeys(("lin_l.bias", "lin_r.bias"), torch.zeros(15))
    vectors = bias | {"att_src": w["attention"][None], "att_dst": w["target"][None]}
    kernels = {"lin_src.weight": sources, "lin_dst.weight": targets}
    return vectors | ({"lin.weight": sources} if name == "GAT" else kernels)


@torch.no_grad()
def differences(path):
    data = load(path)
    x, edges, both = data["x"], data["edges"], (data["x"], data["others"])
    distinct = edges[:, :-10]
    # PyG adds a loop to a sparse matrix even where it has one, so this one has them all already.
    looped = torch.cat([distinct, torch.arange(50).repeat(2, 1)], 1).unique(dim=1)
    sparse = to_torch_csr_tensor(looped.flip(0), size=50)
    cases = {
        "GAT": (nn.GATConv(7, 5, 3), x, distinct),
        "GATv2": (nn.GATv2Conv(7, 5, 3), x, distinct),
        "GCN, weighted": (nn.GCNConv(7, 5), x, edges, data["weights"]),
        "GCN, sparse adjacency": (nn.GCNConv(7, 5, add_self_loops=False), x, sparse),
        "GIN, sum": (gin(nn.GINConv), x, distinct),
        "GIN, max": (gin(nn.GINConv, aggr="max"), x, distinct),
        "GINE": (gin(nn.GINEConv, edge_dim=3), x, edges, data["features"]),
        "GIN, bipartite": (gin(nn.GINConv), both, distinct),
        "GAT, bipartite": (nn.GATConv((7, 7), 5, 3, add_self_loops=False), both, distinct),
        "GraphSAGE, bipartite": (nn.SAGEConv((7, 7), 5), both, distinct),
    }
    found = {}
    for name, (layer, *inputs) in cases.items():
        weights = {key.split("/")[1]: x for key, x in data.items() if key.startswith(f"{name}/")}
        layer.load_state_dict(state(name, weights))
        found[name] = (layer(*inputs) - data[name]).abs().max().item()
    return {"layers": found}
