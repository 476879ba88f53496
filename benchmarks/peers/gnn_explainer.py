"""PyG's GNNExplainer on the models of `experiments/known_motifs.py`. JSON in, JSON out."""

import json
import sys

import torch
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.nn import GCNConv, SAGEConv


def convolution(weights):
    if "residual" in weights:
        layer = SAGEConv(*weights["kernel"].shape).requires_grad_(False)
        layer.lin_l.weight[:], layer.lin_r.weight[:] = weights["kernel"].T, weights["residual"].T
        layer.lin_l.bias[:] = weights["bias"]
    else:
        layer = GCNConv(*weights["kernel"].shape).requires_grad_(False)
        layer.lin.weight[:], layer.bias[:] = weights["kernel"].T, weights["bias"]
    return layer


class Model(torch.nn.Module):
    def __init__(self, layers, pooling):
        super().__init__()
        layers = [{name: torch.tensor(value) for name, value in own.items()} for own in layers]
        self.pooling, self.head = pooling, layers[-2 if pooling else -1 :]
        self.convolutions = torch.nn.ModuleList(map(convolution, layers[: -len(self.head)]))

    def forward(self, x, edge_index):
        states = []
        for layer in self.convolutions:
            states.append(x := layer(x, edge_index).relu())
        h = torch.cat(states, dim=1)
        if self.pooling:
            pooled = h.sum(0) if self.pooling == "sum" else h.amax(0)
            h = (pooled[None] @ self.head[0]["kernel"] + self.head[0]["bias"]).relu()
        return h @ self.head[-1]["kernel"] + self.head[-1]["bias"]


def edge_mask(explainer, example):
    x, edges = torch.tensor(example["features"]), torch.tensor(example["edges"]).T
    probabilities = explainer.model(x, edges).softmax(1)
    found = probabilities[example["node"] or 0, example["target"]]
    assert abs(found - example["probability"]) < 1e-3, "not the same model"
    target = torch.full((len(probabilities),), example["target"])
    mask = explainer(x, edges, target=target, index=example["node"]).edge_mask.tolist()
    by_edge = dict(zip(map(tuple, example["edges"]), mask, strict=True))
    return [by_edge[tuple(edge)] for edge in example["scored"]]


if __name__ == "__main__":
    torch.manual_seed(0)
    job = json.load(sys.stdin)
    task = {"task_level": "graph" if job["pooling"] else "node", "return_type": "raw"}
    explainer = Explainer(
        Model(job["layers"], job["pooling"]),
        GNNExplainer(epochs=200),
        "phenomenon",
        task | {"mode": "multiclass_classification"},
        edge_mask_type="object",
    )
    print(json.dumps([edge_mask(explainer, example) for example in job["examples"]]))
