"""The benchmarked graph models in PyG. Self-loops are added once, beforehand."""

import numpy as np
import torch
from torch.nn import Linear, ModuleList
from torch.nn.functional import cross_entropy, dropout, elu, relu
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GATConv, SAGEConv, global_add_pool


def load(path):
    data = {name: torch.from_numpy(array) for name, array in np.load(path).items()}
    return data | {"edges": data["edges"].T.long().contiguous()}


def train_nodes(path, epochs, sparse=False):
    data = load(path)
    x, edges, rows = data.pop("features"), data["edges"], data["train"]
    options = {"dropout": 0.6, "add_self_loops": False}
    classes = int(data["labels"].max()) + 1
    layers = ModuleList([GATConv(x.shape[1], 8, 8, **options), GATConv(64, classes, **options)])
    optimizer = torch.optim.Adam(layers.parameters(), 0.005, weight_decay=5e-4)
    x = x.to_sparse_csr() if sparse else x

    def forward(training):
        layers.train(training)
        if sparse:
            values = dropout(x.values(), 0.6, training)
            h = torch.sparse_csr_tensor(x.crow_indices(), x.col_indices(), values, x.shape)
        else:
            h = dropout(x, 0.6, training)
        return layers[1](dropout(elu(layers[0](h, edges)), 0.6, training), edges)

    def train():
        for _ in range(epochs):
            optimizer.zero_grad()
            cross_entropy(forward(True)[rows], data["labels"][rows]).backward()
            optimizer.step()

    return train, torch.inference_mode()(lambda: forward(False).softmax(1).numpy())


def train_nodes_sparse(path, epochs):
    """Not how PyG's examples do it: CSR features, with dropout written for their stored values."""
    return train_nodes(path, epochs, sparse=True)


def train_molecules(path, epochs, attention=False):
    data = load(path)
    nodes, edges = data["sizes"].T.tolist()
    parts = data["features"].split(nodes), data["edges"].split(edges, 1), data["labels"].long()
    graphs = [Data(x, index.contiguous(), y=y) for x, index, y in zip(*parts, strict=True)]
    activation, sizes = elu if attention else relu, (graphs[0].x.shape[1], 64, 64, 64)
    options = {"add_self_loops": False, "residual": True}
    layers = ModuleList(
        GATConv(n, 16, 4, **options) if attention else SAGEConv(n, 64) for n in sizes
    )
    head = torch.nn.Sequential(Linear(256, 64), torch.nn.ReLU(), Linear(64, 2))
    optimizer = torch.optim.Adam([*layers.parameters(), *head.parameters()], 4e-3)

    def forward(batch):
        states = [batch.x]
        for layer in layers:
            states.append(activation(layer(states[-1], batch.edge_index)))
        return head(global_add_pool(torch.cat(states[1:], 1), batch.batch))

    def train():
        for _ in range(epochs):
            for batch in DataLoader(graphs, 64, shuffle=True):
                optimizer.zero_grad()
                cross_entropy(forward(batch), batch.y).backward()
                optimizer.step()

    @torch.inference_mode()
    def predict():
        return torch.cat([forward(batch).softmax(1) for batch in DataLoader(graphs, 256)]).numpy()

    return train, predict


def train_molecules_gat(path, epochs):
    return train_molecules(path, epochs, attention=True)
