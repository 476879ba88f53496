"""The default `TextGraphClassifier` in PyTorch and PyG, explained by Captum."""

import pickle
from pathlib import Path

import torch
from captum.attr import IntegratedGradients
from torch.nn.utils.rnn import pad_sequence
from torch_geometric.nn import GATConv

from benchmarks.harness import memory_mb, reset_peak_memory, timed

STEPS = 50


def tensors(arrays):
    return {name: torch.tensor(values) for name, values in arrays.items()}


def gat_layer(weights):
    heads, units = weights["attention"].shape
    options = {"add_self_loops": False, "residual": True, "bias": False}
    layer = GATConv(heads * units, units, heads, **options).requires_grad_(False)
    layer.lin.weight[:], layer.res.weight[:] = weights["kernel"].T, weights["residual"].T
    layer.att_src[0], layer.att_dst[0] = weights["attention"], weights["target"]
    return layer.eval()


class Model:
    def __init__(self, shared):
        self.embedding, self.head = tensors(shared["embedding"]), tensors(shared["head"])
        self.layers = [gat_layer(tensors(layer)) for layer in shared["layers"]]

    def embed(self, example):
        def learned(name):
            return self.embedding[name][example[name]] * (example[name] > 0)[..., None]

        rows = example["vectors"]
        vectors = self.embedding["vectors"][rows - 1] * (rows > 0)[..., None]
        pretrained = vectors @ self.embedding["kernel"]
        return learned("words") + learned("kanji").sum(1) + pretrained

    def __call__(self, x, edges, real):
        batch, length, units = x.shape
        joined = (edges + length * torch.arange(batch)[:, None, None])[edges[..., 0] >= 0]
        x, edge_index = x.reshape(-1, units), joined.T.contiguous()
        for layer in self.layers:
            x = layer(x, edge_index).relu()
        pooled = (x.view(batch, length, units) * real[..., None]).sum(1)
        logits = pooled @ self.head["kernel"] + self.head["bias"]
        return logits - logits.flip(1)


def explain(folder, batch_size):
    shared = pickle.loads(Path(folder, "shared.pickle").read_bytes())
    model, examples = Model(shared), [tensors(example) for example in shared["examples"]]
    del shared
    explainer = IntegratedGradients(model)

    def explain_batch(batch):
        x = pad_sequence([model.embed(example) for example in batch], True)
        graph = (
            pad_sequence([example["edges"].view(-1, 2).long() for example in batch], True, -1),
            pad_sequence([example["words"] + 1 for example in batch], True) > 0,
        )
        outputs, target = model(x, *graph).max(1)
        delta = outputs - model(torch.zeros_like(x), *graph).gather(1, target[:, None])[:, 0]
        scores = explainer.attribute(x, 0, target, graph, n_steps=STEPS).sum(-1)
        return scores, (scores.sum(1) - delta).abs() <= 0.01 * delta.abs() + 1e-4

    def explain_all():
        order = sorted(range(len(examples)), key=lambda i: len(examples[i]["words"]))
        results = {}
        for start in range(0, len(order), batch_size):
            rows = order[start : start + batch_size]
            for i, scores, ok in zip(
                rows, *explain_batch([examples[i] for i in rows]), strict=True
            ):
                results[i] = scores[: len(examples[i]["words"])].tolist(), bool(ok)
        return [results[i] for i in range(len(examples))]

    before = reset_peak_memory()
    first, seconds, results = timed(explain_all, repeats=2)
    return {
        "seconds": seconds,
        "first_call_s": first,
        "mean_steps": STEPS,
        "within_1%": sum(ok for _, ok in results),
        "added_mb": memory_mb() - before,
        "scores": [scores for scores, _ in results],
    }
