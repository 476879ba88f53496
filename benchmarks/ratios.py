"""The table that opens docs/speed.md, worked out from those of docs/measurements.md."""

import re

from benchmarks.harness import MEASUREMENTS, show

# The job, and the first heading and the column of the table that measures it. Our row is the
# first. The peers are all rows that do not start with our name.
JOBS = [
    ("Parsing Japanese", "Parsing 500 chABSA sentences", "Tokens a second"),
    ("Tokenising Japanese", "Tokenising 400 livedoor articles", "Tokens a second"),
    ("An epoch of attention and BiLSTM", "One epoch of sports against topic news", "Epoch (s)"),
    ("Tuning an encoder", "Encoder: train", "Seconds"),
    ("Predicting with an encoder", "Encoder: predict", "Then 2,238 texts (s)"),
    ("Explaining a text with DistilBERT", "Encoder: explain", "Seconds a text"),
    ("An epoch of GAT on Cora", "cora", "Epoch (ms)"),
    ("Predicting Cora", "cora", "Predict (ms)"),
    (
        "100 epochs on Cora, from a cold start",
        "100 epochs of GAT on Cora, from a cold start",
        "Median (s)",
    ),
    (
        "An epoch on a million edges",
        "100,000 nodes, 1,000,000 edges, 64 dense features",
        "Epoch (ms)",
    ),
    ("An epoch on small graphs", "Mutagenicity, SAGE", "Epoch (ms)"),
    ("Predicting small graphs", "Mutagenicity, SAGE", "Predict (ms)"),
    ("`train molecule`", "Lipophilicity", "Whole command (s)"),
    ("An epoch of links", "Last.fm", "Epoch (ms)"),
    ("Explaining nodes", "Explaining 100 Cora nodes", "Seconds"),
    ("Explaining dependency trees", "Explaining 500 parsed chABSA sentences", "Seconds"),
    ("Explaining your own MLP", "Integrated gradients: mlp", "Thousand (s)"),
    ("Explaining your own BiLSTM", "Integrated gradients: bilstm", "Thousand (s)"),
    ("Explaining your own ResNet-50", "Integrated gradients: ResNet-50", "Seconds an image"),
    ("Training on a table", "Training: adult", "Whole training (s)"),
    ("Explaining 1,000 rows", "Explaining: adult", "Thousand (s)"),
    ("Serving rows", "Table", "Requests a second"),
    ("Serving texts", "Text", "Requests a second"),
    ("Serving texts with an encoder", "Text with an encoder", "Requests a second"),
]
MEMORY = ("Its peak (MB)", "Peak (MB)", "Memory (MB)")
COMPILING = ("Compile (s)", "First call (s)")


def tables():
    """Each one's rows by name, and their cells by heading."""
    found = {}
    for table in re.findall(r"(?m)(?:^\|.*\n)+", MEASUREMENTS.read_text()):
        lines = ([x.strip() for x in line.split("|")[1:-1]] for line in table.splitlines())
        (title, *headings), _, *rows = lines
        found[title] = {name: dict(zip(headings, cells, strict=True)) for name, *cells in rows}
    return found


def number(cell):
    return float(cell.replace(",", ""))


def beside_the_fastest(rows, column):
    def cost(name):
        return number(rows[name][column]) ** (-1 if column.endswith("a second") else 1)

    ours = rows["kerasgx"]
    peer = min((name for name in rows if not name.startswith("kerasgx")), key=cost)
    memory = next((name for name in MEMORY if name in ours), None)
    share = memory and number(ours[memory]) / number(rows[peer][memory])
    return {
        "Fastest peer": peer,
        "Our speed (times theirs)": f"{cost(peer) / cost('kerasgx'):.2g}",
        "Our peak memory (times theirs)": f"{share:.1f}" if share else "",
        "Our first call (s)": next((ours[name] for name in COMPILING if name in ours), ""),
    }


if __name__ == "__main__":
    measured = tables()
    show("Job", {job: beside_the_fastest(measured[title], column) for job, title, column in JOBS})
