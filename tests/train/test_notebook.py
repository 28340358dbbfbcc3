"""The notebook, which is also the whole command line from end to end, at a small size."""

from pathlib import Path

import pytest

pytest.importorskip("trl")
nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")

NOTEBOOK = Path(__file__).parents[2] / "notebooks" / "colab_train.ipynb"


def test_the_notebook_trains_evaluates_and_tests(tmp_path, quick_level):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    (settings,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", []))
    settings.source += f"""
LEVEL, EPISODES = {quick_level!r}, 2000
SFT_OPTIONS = "--steps 40 --width 32 --batch-size 64 --eval-episodes 50"
GRPO_OPTIONS = "--steps 3 --batch-size 32 --eval-episodes 50"
TEST_OPTIONS = "--replays 200 --workers 1 --deadline 60"
"""
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 2
    printed = "".join(output.get("text", "") for output in outputs)
    assert "step 3/3" in printed
    assert "pymatching-correlated" in printed
    assert "circuit.stim with runs/grpo" in printed
