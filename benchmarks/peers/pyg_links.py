"""LinkPredictor's network and loss in PyG, with sparse features and a cached normalisation."""

import json
from pathlib import Path

import torch
from torch.nn.functional import dropout, softplus
from torch_geometric.nn import APPNP
from torch_geometric.utils import to_torch_csr_tensor

from benchmarks.peers.pyg import load


def trainer(path, epochs, form):
    data, settings = load(path), json.loads(Path(f"{path}.json").read_text())
    links, features, share = (
        data["edges"],
        data["features"].to_sparse_csr(),
        settings["hidden_share"],
    )
    count, width = features.shape
    weights = torch.nn.Parameter(0.1 * torch.randn(width if share else count, settings["units"]))
    smooth = APPNP(settings["steps"], settings["teleport"], 0, not share, settings["self_loops"])
    optimizer = torch.optim.Adam([weights], settings["learning_rate"], fused=True)
    first_item = 0 if share else int(links[1].min())

    def graph_of(links):
        edges = torch.cat([links, links.flip(0)], 1)
        return to_torch_csr_tensor(edges, size=count) if form == "sparse" else edges

    def step(whole):
        pairs, graph, x = links, whole, weights
        if share:
            hidden = torch.rand(links.shape[1]) < share
            pairs = torch.cat([links[:, hidden], links[:, hidden].flip(0)], 1)
            graph, values = (
                graph_of(links[:, ~hidden]),
                dropout(features.values(), settings["dropout"]),
            )
            indices = features.crow_indices(), features.col_indices()
            x = torch.sparse_csr_tensor(*indices, values, features.shape) @ weights
        h = smooth(x, graph)
        z = h * torch.rsqrt((h.square().sum(1, keepdim=True) + 0.01) * settings["temperature"])
        rivals = z.index_select(
            0, first_item + torch.randperm(count - first_item)[: settings["rivals"]]
        )
        totals = torch.logsumexp(z[: first_item or count] @ rivals.T, 1)
        scores = (z.index_select(0, pairs[0]) * z.index_select(0, pairs[1])).sum(1)
        optimizer.zero_grad()
        softplus(totals[pairs[0]] - scores).mean().backward()
        optimizer.step()

    whole = graph_of(links)
    return lambda: [step(whole) for _ in range(epochs)]
