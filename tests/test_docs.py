"""The `sh` and `python` examples of the manual run as written, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from models import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def run(command, expected=0):
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | path, capture_output=True, text=True
        )
        if "extra (" in done.stderr:
            pytest.skip(done.stderr)
        assert done.returncode == expected, f"{command}\n{done.stdout}\n{done.stderr}"

    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    if not blocks:
        pytest.skip("no examples")
    for number, (language, text) in enumerate(blocks):
        if language == "python":
            (file := tmp_path / f"test_example_{number}.py").write_text(text)
            run([sys.executable, *["-m", "pytest"] * ("def test_" in text), file])
            continue
        for line in text.replace("\\\n", "").splitlines():
            if "pytest" not in line:  # that is what is running now
                run(["bash", "-c", line.removeprefix("./run ")], line.endswith("# exits 1"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_exist(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
