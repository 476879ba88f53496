"""Japanese tokens where no parse is needed, beside spaCy's `make_doc` on the same articles."""

from benchmarks.harness import run, show, timed

ARTICLES = 400


def measure(contender):
    import kerasgx as gx

    texts = gx.datasets.load("livedoor").texts[::18][:ARTICLES]
    parser = gx.text.get_parser("ja", syntax=False)
    if contender == "kerasgx":
        _, seconds, parsed = timed(lambda: (parser.forget(), parser.parse(texts))[1])
        tokens = [text.tokens for text in parsed]
    else:
        _, seconds, docs = timed(lambda: [parser.nlp.make_doc(text) for text in texts])
        tokens = [[token.text for token in doc] for doc in docs]
    return {"tokens_per_s": sum(map(len, tokens)) / seconds, "tokens": tokens}


if __name__ == "__main__":
    rows = {name: run("benchmarks.tokenise:measure", name) for name in ("make_doc", "kerasgx")}
    expected = rows["make_doc"]["tokens"]
    for row in rows.values():
        row["same_tokens"] = sum(a == b for a, b in zip(row.pop("tokens"), expected, strict=True))
        row["speed_up"] = row["tokens_per_s"] / rows["make_doc"]["tokens_per_s"]
    show(f"Tokenising {ARTICLES} livedoor articles", rows)
