"""The folder that `qecwitness package` writes, given to OpenEnv's own tools."""

import os
import subprocess
import sys

import pytest
from levels import HYPEREDGES

from qecwitness.errors import InputError
from qecwitness.gym.packaging import write_package

USE = """
import threading, time, pathlib, socket
from openenv.cli.commands import push
from openenv.cli.__main__ import app as openenv
from typer.testing import CliRunner

folder = pathlib.Path("qecwitness_env")
for command in (["build"], ["validate", "--level=static"]):
    done = CliRunner().invoke(openenv, [*command, str(folder)])
    assert done.exit_code == 0, done.output
name, _ = push._validate_openenv_directory(folder)
staged = pathlib.Path("staged")
push._prepare_staging_directory(folder, name, staged, push.DEFAULT_PUSH_IGNORE_PATTERNS)
assert (staged / "Dockerfile").exists() and (staged / "library/qecwitness/gym/engine.py").exists()

import qecwitness
from qecwitness_env import QecwitnessAction, QecwitnessEnv
from qecwitness_env.server.app import main

assert "library" in qecwitness.__file__
with socket.create_server(("127.0.0.1", 0)) as free:
    port = free.getsockname()[1]
threading.Thread(target=main, kwargs={"port": port}, daemon=True).start()
while socket.socket().connect_ex(("127.0.0.1", port)):
    time.sleep(0.02)
with QecwitnessEnv(base_url=f"http://127.0.0.1:{port}").sync() as env:
    assert "D0 D1 D2 L1" in env.reset(level="it's.dem").observation.prompt
    assert env.step(QecwitnessAction(text="L0")).observation.rewards["format_compliance"] == 1
"""


def test_openenv_builds_stages_and_plays_it(tmp_path):
    pytest.importorskip("openenv")
    HYPEREDGES.to_file(level := tmp_path / "it's.dem")
    write_package(folder := tmp_path / "qecwitness_env", [level, "d=4"])
    # In place of Docker, a script that notes what it was asked to build.
    (docker := tmp_path / "docker").write_text('#!/bin/sh\ncp "$5" "$0.built"\n')
    docker.chmod(0o755)
    paths = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "PYTHONPATH": str(folder / "library")}
    subprocess.run(
        [sys.executable, "-c", USE], cwd=tmp_path, env=os.environ | paths, check=True, timeout=300
    )
    assert (tmp_path / "docker.built").read_text() == (folder / "server/Dockerfile").read_text()


def test_a_folder_with_files_is_left_alone(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(InputError, match="not an empty folder"):
        write_package(tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
