"""Input past each stated limit is refused, and so is a bad download or archive."""

import io
import tarfile
import zipfile
from http.server import SimpleHTTPRequestHandler

import pytest

from benchmarks.harness import run
from kerasgx.datasets.sources import Source

MESSAGES = [
    "at most 100,000 characters",
    "at most 20,000 nodes",
    "Use the edge-list form",
    "fanout=10",
    "at most 4096",
    "at most 2,000 an example",
    "5,000 tokens",
    "from 1 to 20,000",
    "unpacks to more than 1,073,741,824 bytes",
]


def test_each_limit_gives_a_refusal_and_not_a_crash():
    refusals = run("benchmarks.limits:refusals")["refusals"]
    for (_, message), expected in zip(refusals.values(), MESSAGES, strict=True):
        assert expected in message


@pytest.mark.parametrize(("name", "message"), [("../x", "leads outside"), ("x", "unpacks to more")])
def test_archives_that_are_too_large_or_reach_outside_are_refused(
    server, monkeypatch, name, message
):
    folder, url = server
    monkeypatch.setattr("kerasgx.datasets.sources.MAX_UNPACKED_BYTES", 1000)
    with zipfile.ZipFile(folder / "a.zip", "w") as archive:
        archive.writestr(name, bytes(2000 * (name == "x")))
    with tarfile.open(folder / "a.tar.gz", "w:gz") as archive:
        member = tarfile.TarInfo(name)
        member.size = 2000 * (name == "x")
        archive.addfile(member, io.BytesIO(bytes(member.size)))
    for read in (
        Source("a", f"{url}/a.zip").open,
        lambda: list(Source("a", f"{url}/a.tar.gz").files()),
    ):
        with pytest.raises(ValueError, match=message):
            read()


@pytest.mark.parametrize("name", ["a.tsv", "a.zip", "a.tar.gz"])
def test_a_download_that_is_cut_off_is_not_kept_and_can_be_tried_again(server, monkeypatch, name):
    folder, url = server
    with zipfile.ZipFile(folder / name, "w") as archive:
        archive.writestr("x", bytes(100_000))
    source = Source("a", f"{url}/{name}")
    with monkeypatch.context() as patch:
        patch.setattr(
            SimpleHTTPRequestHandler, "copyfile", lambda _, file, out: out.write(file.read(50_000))
        )
        with pytest.raises(OSError, match="Could not download"):
            source.open()
    assert not list((folder.parent / "cache").iterdir())
    source.open()
    [kept] = (folder.parent / "cache").iterdir()
    assert kept.read_bytes() == (folder / name).read_bytes()
