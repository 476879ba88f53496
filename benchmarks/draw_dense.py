"""`gx.draw_dense` to SVG, beside adding every edge to pydot and leaving the layout to `dot`."""

import numpy as np

from benchmarks.harness import run, show, timed


def measure(contender, sizes):
    import keras
    import pydot
    import pygraphviz

    import kerasgx as gx

    model = keras.Sequential([keras.Input(sizes[:1]), *map(keras.layers.Dense, sizes[1:])])

    def by_dot():
        graph = pydot.Dot(rankdir="LR", splines="line" if contender == "dot" else "true")
        graph.set_node_defaults(shape="circle")
        for i, kernel in enumerate(model.get_weights()[::2]):
            for (a, b), weight in np.ndenumerate(kernel):
                width = f"{4 * abs(weight):.2f}"
                look = {"color": "red" if weight > 0 else "blue", "penwidth": width}
                graph.add_edge(pydot.Edge(f"u{i}_{a}", f"u{i + 1}_{b}", **look))
        return pygraphviz.AGraph(string=graph.to_string()).draw(format="svg", prog="dot").decode()

    first, seconds, svg = timed(
        by_dot if contender != "kerasgx" else lambda: gx.draw_dense(model).to_svg(),
        repeats=0 if "curves" in contender else 15,
    )
    return {"seconds": seconds, "first_call_s": first, "edges": svg.count('class="edge"')}


if __name__ == "__main__":
    jobs = [
        ("kerasgx", [20, 40, 30]),
        ("dot", [20, 40, 30]),
        ("dot with curves", [20, 40, 30]),
        ("kerasgx", [784, 512, 512, 10]),
    ]
    rows = {
        f"{name}, {'-'.join(map(str, sizes))}": run("benchmarks.draw_dense:measure", name, sizes)
        for name, sizes in jobs
    }
    show("Drawing a dense network", rows)
