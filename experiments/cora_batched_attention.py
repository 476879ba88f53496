"""Cora as a batch of one adjacency matrix, with attention."""

from cora_attention import run

run("batched_attention", form="batched", attention="gat", seeds=range(1))
