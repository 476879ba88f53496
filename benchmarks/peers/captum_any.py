"""The models of `benchmarks/explain_any.py` in PyTorch, explained by Captum."""

import pickle
from pathlib import Path

import torch
from captum.attr import IntegratedGradients
from torch.nn import functional

from benchmarks.explain_any import ALONE, measure


def mlp(w):
    return lambda x: torch.addmm(
        w[5], torch.addmm(w[3], torch.addmm(w[1], x, w[0]).relu(), w[2]).relu(), w[4]
    )


def cnn(w):
    kernels = [w[i].permute(3, 2, 0, 1).contiguous() for i in (0, 2)]

    def forward(x):
        h = x.permute(0, 3, 1, 2)
        for kernel, bias in zip(kernels, (w[1], w[3]), strict=True):
            h = functional.conv2d(h, kernel, bias, padding=1).relu()
        return torch.addmm(w[5], functional.max_pool2d(h, 2).permute(0, 2, 3, 1).flatten(1), w[4])

    return forward


def bilstm(w):
    lstm = torch.nn.LSTM(64, 64, batch_first=True, bidirectional=True).requires_grad_(False)
    for own, (kernel, recurrent, bias) in zip(lstm.all_weights, (w[1:4], w[4:7]), strict=True):
        own[0][:], own[1][:], own[2][:], own[3][:] = kernel.T, recurrent.T, bias, 0
    return lambda x: torch.addmm(w[8], torch.cat(list(lstm(x)[1][0]), dim=1), w[7])


def explain(path, points):
    shared = pickle.loads(Path(path).read_bytes())
    weights, steps = [torch.tensor(weight) for weight in shared["weights"]], shared["steps"]
    model, x, target = (
        globals()[shared["name"]](weights),
        torch.tensor(shared["x"]),
        torch.tensor(shared["target"]),
    )
    explainer, embeds = IntegratedGradients(model), shared["name"] == "bilstm"

    def attribute(rows):
        inputs = weights[0][x[rows]] if embeds else x[rows]
        parts = zip(
            *(tensor.split(max(1, points // steps)) for tensor in (inputs, target[rows])),
            strict=True,
        )
        scores = torch.cat(
            [explainer.attribute(part, 0, own, n_steps=steps) for part, own in parts]
        )

        def within():
            delta = (model(inputs) - model(0 * inputs)).gather(1, target[rows, None])[:, 0]
            return (scores.flatten(1).sum(1) - delta).abs() <= 0.01 * delta.abs() + 1e-4

        return scores.sum(-1) if embeds else scores, within

    difference = (attribute(slice(0, ALONE))[0] - torch.tensor(shared["fixed"])).abs().max().item()
    return measure(attribute) | {"steps": steps, "differs_at_fixed_steps": difference}
