"""Writes api.md from the docstrings of the public names."""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import kerasgx as gx

PAGE = Path(__file__).with_name("api.md")
PACKAGES = [
    "models",
    "attribution",
    "auditing",
    "runs",
    "serving",
    "layers",
    "estimators",
    "pretrained",
    "datasets",
    "tasks",
    "text",
]
PUBLIC = {"Graph": gx.Graph} | {
    f"{package}.{name}": thing
    for package in PACKAGES
    for name in getattr(gx, package).__all__
    if callable(thing := getattr(getattr(gx, package), name))
}
_SECTION = re.compile(r"^(Args|Call arguments|Attributes|Returns|Yields|Raises|Example):\n", re.M)
_LISTS = ("Args", "Call arguments", "Attributes", "Raises")


def our_methods(cls: type) -> dict[str, Callable[..., Any]]:
    """Its public methods and properties that are written in this project, by name."""
    found = {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("kerasgx"):
            found |= {name: value for name, value in vars(base).items() if name[0] != "_"}
    functions = {name: getattr(x, "fget", getattr(x, "__func__", x)) for name, x in found.items()}
    return {name: value for name, value in functions.items() if inspect.isfunction(value)}


def _call(name: str, function: Callable[..., Any]) -> str:
    """Without types, which an editor shows, and with only those defaults that are plain values."""
    function = function.__init__ if inspect.isclass(function) else function
    parts = []
    for key, one in inspect.signature(function).parameters.items():
        if one.kind is one.KEYWORD_ONLY and not any(part.startswith("*") for part in parts):
            parts.append("*")
        part = str(one.replace(annotation=one.empty))
        parts += [] if key in ("self", "cls") else [f"{key}=..." if "<" in part else part]
    return f"`{name}({', '.join(parts)})`"


def _as_markdown(docstring: str) -> Iterator[str]:
    summary, *sections = _SECTION.split(docstring)
    yield summary.strip()
    for title, indented in zip(sections[::2], sections[1::2], strict=True):
        body = textwrap.dedent(indented).strip()
        if title == "Example":
            yield f"```pycon\n{body}\n```"
        elif title in _LISTS:
            items = re.split(r"\n(?=\S)", body)
            lines = (re.sub(r"^(.*?):", r"- `\1`:", " ".join(item.split())) for item in items)
            yield "\n".join([f"{title}:\n", *lines])
        else:
            yield f"{title}: {body}"


def _entry(name: str, thing: Any, described: dict[Any, str]) -> Iterator[str]:
    """A method that several classes share is described with the first."""
    yield f"### {name}"
    yield _call(name, thing)
    yield from _as_markdown(inspect.getdoc(thing))
    shared = []
    # A method that is meant for users has an example.
    for key, method in our_methods(thing).items() if inspect.isclass(thing) else ():
        if method in described:
            shared.append(f"[`{key}`](#{_anchor(described[method])})")
        elif ">>>" in (method.__doc__ or ""):
            described[method] = f"{name}.{key}"
            yield f"#### {name}.{key}"
            yield _call(key, method)
            yield from _as_markdown(inspect.getdoc(method))
    if shared:
        yield f"`{name}` also has {', '.join(shared)}."


def _anchor(heading: str) -> str:
    return heading.lower().replace(".", "")


def page() -> str:
    """The whole reference. A name that `gx` has itself goes by that short form."""
    names: dict[Any, str] = {}
    for path, thing in PUBLIC.items():
        short = path.rpartition(".")[2]
        names.setdefault(thing, f"gx.{short if getattr(gx, short, None) is thing else path}")
    groups: dict[str, list[Any]] = {"gx": []}
    for thing, name in names.items():
        groups.setdefault(name.rpartition(".")[0], []).append(thing)
    blocks = [
        "# API reference",
        "`make docs` builds this page from the docstrings, and the tests run its examples. In them,"
        "\n`wine_model` is a `TableClassifier` that was trained on `wine_table` and `wine_labels`.",
        "\n".join(
            f"- `{group}`: "
            + ", ".join(f"[{names[x].rpartition('.')[2]}](#{_anchor(names[x])})" for x in things)
            for group, things in groups.items()
        ),
    ]
    described: dict[Any, str] = {}
    for group, things in groups.items():
        blocks.append(f"## {group}")
        blocks += [block for x in things for block in _entry(names[x], x, described)]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
