"""Japanese parsing, beside a loop over `nlp(text)` and beside spaCy's own batching."""

from benchmarks.harness import run, show, timed

SENTENCES = 500


def measure(contender):
    import spacy

    import kerasgx as gx

    texts = gx.datasets.load("chabsa").train[0][-SENTENCES:]
    if contender == "kerasgx":
        parser = gx.text.get_parser("ja")
        seconds, _, parsed = timed(lambda: parser.parse(texts), repeats=0)
        heads = [text.heads.tolist() for text in parsed]
    else:
        lean = contender == "nlp.pipe, parser only"
        nlp = spacy.load("ja_ginza", **{"enable": ["tok2vec", "parser"]} if lean else {})
        docs = nlp.pipe(texts, batch_size=32) if lean else map(nlp, texts)
        seconds, _, heads = timed(lambda: [[t.head.i for t in doc] for doc in docs], repeats=0)
    return {"tokens_per_s": sum(map(len, heads)) / seconds, "heads": heads}


if __name__ == "__main__":
    names = ("nlp(text)", "nlp.pipe, parser only", "kerasgx")
    rows = {name: run("benchmarks.parse:measure", name) for name in names}
    expected = rows["nlp(text)"]["heads"]
    for row in rows.values():
        row["same_heads"] = sum(a == b for a, b in zip(row.pop("heads"), expected, strict=True))
        row["speed_up"] = row["tokens_per_s"] / rows["nlp(text)"]["tokens_per_s"]
    show(f"Parsing {SENTENCES} chABSA sentences", rows)
