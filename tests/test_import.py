import pickle

import kerasgx as gx


def test_importing_changes_no_global_setting(run_python):
    """After our dependencies' own imports, which set variables such as TF2_BEHAVIOR."""
    printed = run_python("""
import gc, importlib, logging, os, pkgutil, random, warnings
import keras, keras_self_attention, matplotlib, matplotlib.font_manager, numpy, pandas, requests
import rdkit.Chem.Descriptors, scipy.stats, sklearn.svm, spacy, spektral

def state():
    root = logging.getLogger()
    return {
        "collector": (gc.isenabled(), gc.get_threshold()),
        "environment": dict(os.environ),
        "logging": (root.level, list(root.handlers), logging.root.manager.disable),
        "matplotlib": (str(matplotlib.rcParams), len(matplotlib.font_manager.fontManager.ttflist)),
        "seeds": (random.getstate(), numpy.random.get_state()[1].tolist()),
        "warnings": warnings.showwarning,
    }

before = state()
import kerasgx
kerasgx.models
for module in pkgutil.walk_packages(kerasgx.__path__, "kerasgx."):
    if module.name != "kerasgx.__main__":
        importlib.import_module(module.name)
print([name for name, value in state().items() if value != before[name]])
""")
    assert printed == "[]\n"


def test_reading_files_and_drawing_a_saved_explanation_need_no_tensorflow(
    run_python, review_model, real_data, tmp_path
):
    graph = gx.Graph([[1], [2], [3]], [(0, 1), (2, 1)], ["a", "b", "a"])
    wine = gx.datasets.load("wine").train
    whys = [
        gx.explain(review_model, "朝食は最高だった。"),
        gx.explain(gx.models.NodeClassifier.from_data(graph, "gcn"), graph, node=1),
        gx.explain(gx.models.TableClassifier.from_data(*wine), wine[0].iloc[0]),
    ]
    (tmp_path / "whys").write_bytes(pickle.dumps(whys))
    printed = run_python(f"""
import pathlib, pickle, sys
import kerasgx as gx, kerasgx.runs.questions
import kerasgx.runs.inputs.preparing_graphs, kerasgx.runs.inputs.preparing
gx.datasets.load("cora"), gx.datasets.load("wine"), gx.Graph.from_smiles("CCO")
for why in pickle.loads(pathlib.Path({str(tmp_path / "whys")!r}).read_bytes()):
    why.to_html(), why.to_frame(), why.draw().to_svg()
print({{"tensorflow", "keras", "spektral"}} & sys.modules.keys())
""")
    assert printed == "set()\n"
