"""Training under tf.distribute, in real processes on loopback."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose


def start(mode, folder, *arguments, **environment):
    command = [sys.executable, Path(__file__).with_name("replica_job.py"), mode, folder, *arguments]
    return subprocess.Popen(command, env=os.environ | environment)


def start_workers(folder, stop=None):
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        cluster = {"worker": [f"127.0.0.1:{one.getsockname()[1]}" for one in listeners]}
    return [
        start(
            "worker",
            folder,
            *["stop"] * (index == stop),
            TF_CONFIG=json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}}),
            no_proxy="127.0.0.1",
        )
        for index in range(2)
    ]


def results(processes, folder):
    try:
        assert [process.wait(240) for process in processes] == [0] * len(processes)
    finally:
        for process in processes:
            process.kill()
    return [dict(np.load(folder / f"results_{process.pid}.npz")) for process in processes]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    return results([start("alone", folder)], folder)[0]


def assert_same(found, alone):
    for name, expected in alone.items():
        assert_allclose(found[name], expected, atol=5e-5, err_msg=name)


@pytest.mark.slow
def test_mirrored_replicas_reach_the_weights_of_one_process(alone, tmp_path):
    assert_same(results([start("mirrored", tmp_path)], tmp_path)[0], alone)


@pytest.mark.slow
def test_two_workers_reach_them_too_after_one_was_stopped(alone, tmp_path):
    chief, other = start_workers(tmp_path, stop=1)
    try:
        assert other.wait(240) == 9
    finally:
        for process in (chief, other):
            process.kill()
            process.wait()
    assert json.loads(np.load(tmp_path / "table.npz")["state"].item())["epoch"] in (1, 2)
    for found in results(start_workers(tmp_path), tmp_path):
        assert_same(found, alone)
