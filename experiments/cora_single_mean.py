"""Cora as one graph of edge lists, with the plain mean of neighbours."""

from cora_attention import run

run("single_mean", form="edges", attention=None, seeds=range(5))
