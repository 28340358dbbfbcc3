import re
import subprocess
import sys

import pytest
import stim
from levels import HYPEREDGES


@pytest.fixture(scope="session")
def repetition_file(tmp_path_factory):
    """A user's own circuit, under a name that a page must not read as markup."""
    path = tmp_path_factory.mktemp("levels") / "<img src=x>mine.stim"
    stim.Circuit.generated(
        "repetition_code:memory",
        distance=5,
        rounds=2,
        before_round_data_depolarization=0.03,
        before_measure_flip_probability=0.02,
    ).to_file(path)
    return path


@pytest.fixture(scope="session")
def url(repetition_file):
    """A real `qecwitness serve` on a free loopback port."""
    pytest.importorskip("openenv")
    HYPEREDGES.to_file(hyperedges := repetition_file.with_name("hamming.dem"))
    command = [
        sys.executable,
        "-m",
        "qecwitness",
        "serve",
        "--port=0",
        f"--level={repetition_file}",
        f"--level={hyperedges}",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield next(m[0] for line in server.stderr if (m := re.search(r"http://\S+", line)))
        finally:
            server.terminate()
