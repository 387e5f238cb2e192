"""Sharding, on several CPU devices and in two processes. Each needs an interpreter of its own."""

import os
import pathlib
import socket
import subprocess
import sys

import pytest

pytestmark = pytest.mark.usefixtures("unoptimized")

SCRIPT = str(pathlib.Path(__file__).with_name("sharded_program.py"))
ROOT = str(pathlib.Path(__file__).resolve().parents[2])


def start(devices, *arguments):
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices), "PYTHONPATH": ROOT}
    return subprocess.Popen(
        [sys.executable, SCRIPT, *map(str, arguments)],
        env=os.environ | settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def assert_all_agree(*processes):
    try:
        for process in processes:
            output = process.communicate(timeout=400)[0]
            assert (process.returncode, "all agree" in output) == (0, True), output
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def test_four_devices_agree_with_one():
    assert_all_agree(start(4))


def test_two_processes_agree_with_one_and_share_a_checkpoint(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    assert_all_agree(start(2, port, 0, tmp_path), start(2, port, 1, tmp_path))
