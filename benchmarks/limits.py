"""How soon input past each limit is refused, in a process that may take 3 GB for its data."""

import gzip
import os
import resource
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import run, show

MEMORY_CAP = 3 * 2**30


def jobs(folder):
    import keras
    import spacy

    import kerasgx as gx
    from kerasgx.datasets.japanese import LIVEDOOR

    ids, nlp, long_text = np.arange(10**5), spacy.blank("en"), "a " * 40_000
    texts = gx.models.TextGraphClassifier.from_data(["a", "b"], [0, 1], nlp, graph="static")
    dense = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)])
    complete = np.indices((3900, 3900), "int32").reshape(2, -1).T

    def fit(count, edges, **options):
        graph = gx.Graph(np.ones((count, 1)), edges, ids[:count] % 2)
        gx.models.NodeClassifier.from_data(graph, "gat", **options).fit(graph)

    os.environ["KERASGX_DATA"] = folder
    member, archive = tarfile.TarInfo("text"), Path(folder, LIVEDOOR.path)
    member.size = 2**32
    archive.parent.mkdir()
    archive.write_bytes(gzip.compress(member.tobuf()) + gzip.compress(bytes(2**24)) * 2**8)

    return {
        "A text of 20 million characters": lambda: texts.predict(["a " * 10**7]),
        "An adjacency of 100,000 nodes": lambda: gx.Graph(ids[:, None], []).adjacency(),
        "A batched GAT on 19,000 nodes": lambda: fit(19_000, [], form="batched"),
        "15.2 million edges in one step": lambda: fit(3900, complete),
        "A billion integration steps": lambda: gx.explain(texts, "a", steps=10**9),
        "Occlusion of 40,000 tokens": lambda: gx.explain(texts, long_text, method="occlusion"),
        "A map of 40,000 tokens": lambda: gx.attention_maps(texts, long_text),
        "100 million edges drawn": lambda: gx.draw_dense(dense, max_edges=10**8),
        "An archive that unpacks to 4 GB": lambda: gx.datasets.load("livedoor"),
    }


def refusals():
    """(seconds, message) by job. One that is not refused is left out."""
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, job in jobs(folder).items():
            start = time.perf_counter()
            try:
                job()
            except ValueError as error:
                found[name] = time.perf_counter() - start, str(error)
    return {"refusals": found}


if __name__ == "__main__":
    found = run("benchmarks.limits:refusals")["refusals"]
    show("Refusing", {name: {"seconds": seconds} for name, (seconds, _) in found.items()})
