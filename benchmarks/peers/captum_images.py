"""The ResNet-50 of `benchmarks/explain_images.py` in PyTorch, explained by Captum."""

import numpy as np
import torch
from captum.attr import IntegratedGradients
from torch.nn import functional

from benchmarks.explain_images import doubling, measure

POINTS_A_BATCH = 4


def resnet(folder):
    """It takes and keeps the channels last in memory, which is PyTorch's faster way on a CPU."""
    w = {name: torch.tensor(x) for name, x in np.load(f"{folder}/weights.npz").items()}
    w |= {name: x.to(memory_format=torch.channels_last) for name, x in w.items() if x.ndim == 4}
    shared = np.load(f"{folder}/shared.npz")
    mean, spread = (torch.tensor(shared[name], dtype=torch.float32) for name in ("mean", "spread"))

    def convolve(x, name, norm, stride=1):
        kernel = w[f"{name}.weight"]
        parts = (w[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
        x = functional.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2)
        return functional.batch_norm(x, *parts)

    def forward(x):
        x = ((x / 255 - mean) / spread).permute(0, 3, 1, 2)
        x = functional.max_pool2d(convolve(x, "conv1", "bn1", 2).relu_(), 3, 2, 1)
        for name in sorted({key[:8] for key in w if key.startswith("layer")}):
            stride = 2 if name.endswith(".0") and name != "layer1.0" else 1
            h = convolve(x, f"{name}.conv1", f"{name}.bn1").relu_()
            h = convolve(h, f"{name}.conv2", f"{name}.bn2", stride).relu_()
            if name.endswith(".0"):
                x = convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
            x = convolve(h, f"{name}.conv3", f"{name}.bn3").add_(x).relu_()
        return functional.linear(x.mean((2, 3)), w["fc.weight"], w["fc.bias"])

    return forward


def explain(folder):
    explainer = IntegratedGradients(resnet(folder))

    def attribute(x, target, steps):
        scores = explainer.attribute(
            torch.tensor(x), 0, int(target), n_steps=steps, internal_batch_size=POINTS_A_BATCH
        )
        return scores[0].numpy(), steps

    return measure(folder, attribute, doubling())
