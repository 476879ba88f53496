def test_importing_changes_no_global_setting(run_python):
    """After our dependencies' own imports, which set variables such as TF2_BEHAVIOR."""
    printed = run_python("""
import importlib, logging, os, pkgutil, random, warnings
import keras, keras_self_attention, matplotlib, matplotlib.font_manager, numpy, pandas, requests
import scipy.stats, sklearn.svm, spacy, spektral

def state():
    root = logging.getLogger()
    return {
        "environment": dict(os.environ),
        "logging": (root.level, list(root.handlers), logging.root.manager.disable),
        "matplotlib": (str(matplotlib.rcParams), len(matplotlib.font_manager.fontManager.ttflist)),
        "seeds": (random.getstate(), numpy.random.get_state()[1].tolist()),
        "warnings": warnings.showwarning,
    }

before = state()
import kerasgx
for module in pkgutil.walk_packages(kerasgx.__path__, "kerasgx."):
    if module.name != "kerasgx.__main__":
        importlib.import_module(module.name)
print([name for name, value in state().items() if value != before[name]])
""")
    assert printed == "[]\n"
