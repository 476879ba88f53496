import re
from pathlib import Path

import nbclient
import nbformat
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    page.name: "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    for page in PAGES
}


@pytest.mark.parametrize("name", [name for name, code in EXAMPLES.items() if code])
def test_examples_run_and_write_the_files_they_name(name, tiny_defaults, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile(EXAMPLES[name], name, "exec"), {})
    for file in re.findall(r'(?:save|draw)\("(.*?)"', EXAMPLES[name]):
        assert (tmp_path / file).stat().st_size


def test_every_cell_of_the_notebook_shows_something(tmp_path):
    notebook = nbformat.read(ROOT / "docs/tour.ipynb", 4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert all(cell.outputs and cell.outputs[-1].output_type != "error" for cell in cells)
    kinds = [set(cell.outputs[-1].get("data", ())) - {"text/plain"} for cell in cells]
    assert set().union(*kinds) == {"text/html", "image/png", "image/svg+xml"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8")):
        assert (page.parent / link).exists()
