"""The `tabm` package, trained as its authors' example does, with piecewise-linear embeddings."""

import warnings

import numpy as np
import rtdl_num_embeddings as embeddings
import tabm
import torch
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import QuantileTransformer
from torch.nn import functional
from torch.optim import swa_utils

from benchmarks.table_data import as_matrix, load
from benchmarks.tables import Race

BATCH_SIZE, PATIENCE, EPOCHS = 256, 10, 200


def train(name, seed, learning_rate, bins, options, averages):
    """`bins` are the arguments of `compute_bins`, and `options` those of `TabM.make`."""
    warnings.simplefilter("ignore")
    torch.manual_seed(seed)
    table, test, labels, truth = load(name)
    race, is_regression = Race(name, truth), name == "housing"
    rows, held = train_test_split(np.arange(len(table)), test_size=0.1, random_state=seed)
    x, is_category = as_matrix(table, table)
    medians = np.nanmedian(x, axis=0)
    scaler = QuantileTransformer(output_distribution="normal", subsample=None)
    noise = np.random.default_rng(seed).normal(0, 1e-5, x[:, ~is_category].shape)
    scaler.fit(x[:, ~is_category] + noise)

    def tensors(values):
        values = np.where(np.isnan(values), medians, values)
        numbers = torch.tensor(scaler.transform(values[:, ~is_category]), dtype=torch.float32)
        return numbers, torch.tensor(values[:, is_category].clip(0), dtype=torch.int64)

    (numbers, codes), asked = tensors(x), tensors(as_matrix(test, table)[0])
    mean, spread = (labels.mean(), labels.std()) if is_regression else (0, 1)
    y = torch.tensor(((labels - mean) / spread).to_numpy(), dtype=torch.float32)
    if "tree_kwargs" in bins:
        bins = bins | {
            "y": y[rows] if is_regression else y[rows].long(),
            "regression": is_regression,
        }
    edges = embeddings.compute_bins(numbers[rows], **bins)
    model = tabm.TabM.make(
        n_num_features=numbers.shape[1],
        cat_cardinalities=(codes.max(0).values + 1).tolist(),
        d_out=1,
        num_embeddings=embeddings.PiecewiseLinearEmbeddings(
            edges, 12, activation=False, version="B"
        ),
        **options,
    )
    optimizer = torch.optim.AdamW(model.parameters(), learning_rate, weight_decay=3e-4)
    loss = functional.mse_loss if is_regression else functional.binary_cross_entropy

    mean_of = swa_utils.get_ema_multi_avg_fn(0.99)
    kept = swa_utils.AveragedModel(model, multi_avg_fn=mean_of) if averages else model

    def outputs(model, *inputs):
        raw = model(*inputs)[..., 0]
        return raw if is_regression else raw.sigmoid()

    @torch.no_grad()
    def predict(*inputs):
        kept.eval()
        return outputs(kept, *inputs).mean(1)

    best, waited = np.inf, 0
    for _ in range(EPOCHS):
        model.train()
        for batch in torch.tensor(rows)[torch.randperm(len(rows))].split(BATCH_SIZE):
            optimizer.zero_grad()
            each = outputs(model, numbers[batch], codes[batch])
            loss(each, y[batch, None].expand_as(each)).backward()
            optimizer.step()
            if averages:
                kept.update_parameters(model)
        validated = loss(predict(numbers[held], codes[held]), y[held]).item()
        best, waited = (validated, 0) if validated < best else (best, waited + 1)
        if not waited:
            race.lap(lambda: predict(*asked).numpy() * spread + mean)
        if waited == PATIENCE:
            break
    return race.finish()
