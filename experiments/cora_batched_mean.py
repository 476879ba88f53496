"""Cora as a batch of one adjacency matrix, with the plain mean of neighbours."""

from cora_attention import run

run("batched_mean", form="batched", attention=None, seeds=range(1))
