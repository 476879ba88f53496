"""Predicting distinct sentences in this process, and on a Dask cluster on the same machine."""

from benchmarks.harness import run, show, timed

TEXTS = 2_000


def measure(kind, workers):
    from distributed import Client, LocalCluster

    import kerasgx as gx

    texts, labels = gx.datasets.load("chabsa").train
    model = getattr(gx.models, kind).from_data(texts[:200], labels[:200], "ja")
    new = [[f"{mark}{text}" for text in texts[:count]] for mark, count in (("1", 64), ("2", TEXTS))]
    options = {"n_workers": workers, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        where = {"client": client} if workers else {}
        start, seconds = (
            timed(lambda own=own: model.predict(own, **where), repeats=0)[0] for own in new
        )
    return {
        "start_s": start,
        "texts_per_s": TEXTS / seconds,
        "minutes_a_million": seconds / TEXTS * 1e6 / 60,
    }


if __name__ == "__main__":
    rows = {
        f"{kind}, {workers or 'no'} workers": run("benchmarks.cluster:measure", kind, workers)
        for kind in ("TextGraphClassifier", "TextAttentionClassifier")
        for workers in (0, 2)
    }
    show(
        "Predicting, with parsing",
        {name: dict(list(row.items())[:3]) for name, row in rows.items()},
    )
