"""The `sh` and `python` examples of the manual run as written, and its links lead somewhere.

A Python block that starts with `# name.py` is saved under that name, for later blocks to use. A
`text` block that starts with a status must start with a line that the last command printed.
"""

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
        printed[:] = done.stdout.splitlines()

    blocks, printed = re.findall(r"(?sm)^```(sh|python|text)\n(.*?)^```", page.read_text()), []
    if all(language == "text" for language, _ in blocks):
        pytest.skip("no examples")
    for number, (language, text) in enumerate(blocks):
        if language == "text":
            if re.match("(passed|failed|converged): ", text):
                assert text.splitlines()[0] in printed
            continue
        if language == "python":
            named = re.match(r"# (\w+\.py)\n", text)
            (file := tmp_path / (named[1] if named else f"example_{number}.py")).write_text(text)
            if "def test_" in text or not named:
                run([sys.executable, *["-m", "pytest"] * ("def test_" in text), file])
            continue
        for line in text.replace("\\\n", "").splitlines():
            if "pytest" not in line:  # that is what is running now
                run(["bash", "-c", line.removeprefix("./run ")], line.endswith("# exits 1"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_exist(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
