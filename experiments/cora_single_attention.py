"""Cora as one graph of edge lists, with attention."""

from cora_attention import run

run("single_attention", form="edges", attention="gat", seeds=range(5))
