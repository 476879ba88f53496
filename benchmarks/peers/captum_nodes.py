"""PyG's `CaptumExplainer` with integrated gradients, on the weights of our GAT."""

import torch
from torch_geometric.explain import CaptumExplainer, Explainer
from torch_geometric.nn import GATConv
from torch_geometric.utils import k_hop_subgraph

from benchmarks.harness import timed
from benchmarks.peers.pyg import load


class Gat(torch.nn.Module):
    def __init__(self, data):
        super().__init__()
        self.layers = torch.nn.ModuleList([GATConv(1433, 8, 8), GATConv(64, 7)]).requires_grad_(
            False
        )
        for i, layer in enumerate(self.layers):
            layer.lin.weight[:], layer.bias[:] = data[f"kernel{i}"].T, data[f"bias{i}"]
            layer.att_src[0], layer.att_dst[0] = data[f"attention{i}"], data[f"target{i}"]

    def forward(self, x, edges):
        return self.layers[1](torch.nn.functional.elu(self.layers[0](x, edges)), edges)


def explain(path, cut):
    """`cut` is not how PyG's examples do it: the user cuts each node's neighbourhood out first."""
    data = load(path)
    model, x, edges = Gat(data).eval(), data["x"], data["edges"]
    assert (model(x, edges).softmax(1) - data["probabilities"]).abs().max() < 1e-5
    task = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    explainer = Explainer(
        model, CaptumExplainer("IntegratedGradients"), "model", task, "attributes", "object"
    )

    def one(node):
        if not cut:
            return explainer(x, edges, index=node).node_mask.sum()
        kept, own, [index], _ = k_hop_subgraph(node, 2, edges, relabel_nodes=True)
        return explainer(x[kept], own, index=int(index)).node_mask.sum()

    return {"seconds": timed(lambda: [one(node) for node in data["nodes"].tolist()], repeats=0)[0]}
