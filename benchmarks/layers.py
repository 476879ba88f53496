"""How far each graph layer's outputs are from PyG's, given the same weights."""

import tempfile

import numpy as np

from benchmarks.harness import run, show


def save_outputs(path):
    """On a directed graph with parallel edges, some self-loops, and nodes that hear nothing."""
    import scipy.sparse

    from kerasgx.layers import GraphAttention, GraphConvolution, GraphIsomorphism

    rng = np.random.default_rng(0)
    distinct = np.unique(rng.integers(45, size=(200, 2)), axis=0)
    edges = np.vstack([distinct, distinct[distinct[:, 0] != distinct[:, 1]][:10]])
    x, others, features = (
        rng.normal(size=s).astype("f") for s in [(50, 7), (46, 7), (len(edges), 3)]
    )
    weights = rng.uniform(0.1, 3, len(edges)).astype("f")
    sparse = scipy.sparse.csr_array((np.ones(len(distinct)), distinct.T[::-1]), (50, 50))
    paper, plain, to_others = (
        {"residual": False, "self_loops": True},
        {"edges": distinct},
        {"x_target": others},
    )
    cases = {
        "GAT": (GraphAttention(5, 3, **paper), plain),
        "GATv2": (GraphAttention(5, 3, attention="gatv2", **paper), plain),
        "GCN, weighted": (GraphConvolution(5), {"edges": edges, "edge_weights": weights}),
        "GCN, sparse adjacency": (GraphConvolution(5), {"adjacency": sparse}),
        "GIN, sum": (GraphIsomorphism(5), plain),
        "GIN, max": (GraphIsomorphism(5, aggregation="max"), plain),
        "GINE": (GraphIsomorphism(5), {"edges": edges, "edge_features": features}),
        "GIN, bipartite": (GraphIsomorphism(5), plain | to_others),
        "GAT, bipartite": (GraphAttention(5, 3, residual=False), plain | to_others),
        "GraphSAGE, bipartite": (GraphAttention(5, attention=None), plain | to_others),
    }
    arrays = {"x": x, "others": others, "features": features, "weights": weights}
    for name, (layer, arguments) in cases.items():
        layer(x, **arguments)
        layer.set_weights([rng.normal(0, 0.5, weight.shape) for weight in layer.weights])
        arrays[name] = layer(x, **arguments)
        arrays |= {f"{name}/{weight.name}": weight.numpy() for weight in layer.weights}
    np.savez(path, edges=edges, **arrays)
    return {}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        run("benchmarks.layers:save_outputs", path := f"{folder}/layers.npz")
        found = run("benchmarks.peers.pyg_layers:differences", path, environment="torch")["layers"]
    show("Layer", {name: {"largest_difference_from_PyG": f"{x:.0e}"} for name, x in found.items()})
    assert max(found.values()) < 1e-4
