import sys
from pathlib import Path

from hypothesis import settings

# Seeded and quick: the same examples on every run.
settings.register_profile("project", derandomize=True, deadline=None, database=None)
settings.load_profile("project")

sys.path.insert(0, str(Path(__file__).parent / "support"))
