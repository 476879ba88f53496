import gc
import os
import random
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import hypothesis
import pytest

# Tracing makes millions of objects, and searching them for garbage is much of a test's time.
gc.set_threshold(100_000)
hypothesis.settings.register_profile(
    "kerasgx", derandomize=True, deadline=None, max_examples=15, database=None
)
hypothesis.settings.load_profile("kerasgx")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI has all the data and spaCy models, so there a skipped test is a failure."""
    report = yield
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("KERASGX_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"Skipped in CI: {report.longrepr}"
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a trained model or a server run in the same process."""
    for item in items:
        if item.get_closest_marker("xdist_group"):
            continue
        shared = "review_model" in item.fixturenames or item.path.parent.name == "serving"
        own = (
            item.name
            if item.path.name in ("test_experiments.py", "test_docs.py")
            else item.path.name
        )
        item.add_marker(pytest.mark.xdist_group(item.path.parent.name if shared else own))


@pytest.fixture(scope="module", autouse=True)
def graphs_are_optimised_only_where_it_matters(request):
    """Grappler takes a quarter of the time. Exports keep it, and runs that span processes."""
    if "tensorflow" in sys.modules:
        is_kept = request.path.parent.name == "serving" or request.path.name == "test_cli.py"
        options = {"disable_meta_optimizer": not is_kept}
        sys.modules["tensorflow"].config.optimizer.set_experimental_options(options)


@pytest.fixture(autouse=True)
def seeded():
    """Keras draws its seeds from here, so no test depends on those that ran before it."""
    random.seed(0)


@pytest.fixture
def real_data():
    if not os.environ.get("KERASGX_DATA"):
        pytest.skip("KERASGX_DATA is not set")


@pytest.fixture
def english():
    import spacy

    if "en_core_web_md" not in spacy.util.get_installed_models():
        pytest.skip("en_core_web_md is not installed")


@pytest.fixture
def run_python():
    """Runs code in a new process and returns what it printed."""

    def run(code, **environment):
        result = subprocess.run(
            [sys.executable, "-c", code],
            capture_output=True,
            text=True,
            env=os.environ | environment,
            check=False,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


@pytest.fixture(scope="session")
def reviews():
    import kerasgx as gx

    return gx.datasets.load("reviews")


@pytest.fixture(scope="session")
def review_model(reviews):
    """The default model, trained once. Tests must not change it."""
    import keras

    import kerasgx as gx

    keras.utils.set_random_seed(0)
    model = gx.models.TextGraphClassifier.from_data(*reviews.train, language="ja")
    model.fit(*reviews.train, verbose=0)
    return model


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """The folder of a tiny BERT with random weights."""
    from tiny_encoders import write_encoder

    return str(write_encoder(tmp_path_factory.mktemp("tiny") / "tiny-bert"))


@pytest.fixture
def tiny_defaults(encoder, monkeypatch):
    """Makes that encoder the default for every language."""
    monkeypatch.setattr("kerasgx.models.encoder_choice.MULTILINGUAL", encoder)
    monkeypatch.setattr("kerasgx.models.encoder_choice.ENGLISH", (encoder,))


@pytest.fixture
def server(tmp_path, monkeypatch):
    """(folder, its URL on loopback), with an empty download cache."""
    folder = tmp_path / "served"
    folder.mkdir()
    monkeypatch.delenv("KERASGX_DATA", raising=False)
    monkeypatch.setenv("KERASGX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        yield folder, f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


@pytest.fixture
def browser_page():
    """Opens an address on a phone's screen. A script error, dialog or outside request fails."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    faults, own = [], ("file:", "data:", "blob:", "http://127.0.0.1:")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 375, "height": 700})

        def logged(message):
            if message.type == "error" and "responded with a status of 4" not in message.text:
                faults.append(message.text)

        page.on("console", logged)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda asked: asked.url.startswith(own) or faults.append(asked.url))
        yield lambda address: page.goto(address) and page
        browser.close()
    assert not faults
