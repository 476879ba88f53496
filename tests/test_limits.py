"""Input past each stated limit is refused, in a process that may take 3 GB for its data."""

import io
import tarfile
import zipfile

import pytest

from kerasgx.datasets.sources import Source

JOBS = {
    "at most 100,000 characters": 'text_model.predict(["a " * 10**7])',
    "at most 20,000 nodes": "gx.Graph(np.ones((10**5, 1)), []).adjacency()",
    "Use the edge-list form": 'fit(19_000, [], form="batched")',
    "at most 4096": 'gx.explain(text_model, "a", steps=10**9)',
    "at most 2,000 an example": 'gx.explain(text_model, "a " * 40_000, method="occlusion")',
    "5,000 tokens": 'gx.attention_maps(text_model, "a " * 40_000)',
    "from 1 to 20,000": "gx.draw_dense(dense, max_edges=10**8)",
    "the limit is 1,000": "gx.models.TableClassifier.from_data(ids.astype(str), ids % 2)",
    "fanout=10": "fit(3900, np.indices((3900, 3900), 'int32').reshape(2, -1).T)",
}


def test_each_limit_gives_a_refusal_and_not_a_crash(run_python):
    printed = run_python(f"""
import resource
resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30, 3 * 2**30))
import keras, numpy as np, spacy
import kerasgx as gx

ids, nlp = np.arange(10**5), spacy.blank("en")
text_model = gx.models.TextGraphClassifier.from_data(["a", "b"], [0, 1], nlp, graph="static")
dense = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)])
def fit(count, edges, **options):
    graph = gx.Graph(np.ones((count, 1)), edges, ids[:count] % 2)
    gx.models.NodeClassifier.from_data(graph, "gat", **options).fit(graph)
for job in {list(JOBS.values())!r}:
    try:
        eval(job)
    except ValueError as error:
        print(error)
""")
    for line, message in zip(printed.splitlines(), JOBS, strict=True):
        assert message in line


@pytest.mark.parametrize(("name", "message"), [("../x", "leads outside"), ("x", "unpacks to more")])
def test_archives_that_are_too_large_or_reach_outside_are_refused(
    server, monkeypatch, name, message
):
    folder, url = server
    monkeypatch.setattr("kerasgx.datasets.sources.MAX_UNPACKED_BYTES", 1000)
    with zipfile.ZipFile(folder / "a.zip", "w") as archive:
        archive.writestr(name, bytes(2000 * (name == "x")))
    with tarfile.open(folder / "a.tar.gz", "w:gz") as archive:
        member = tarfile.TarInfo(name)
        member.size = 2000 * (name == "x")
        archive.addfile(member, io.BytesIO(bytes(member.size)))
    for read in (
        Source("a", f"{url}/a.zip").open,
        lambda: list(Source("a", f"{url}/a.tar.gz").files()),
    ):
        with pytest.raises(ValueError, match=message):
            read()
