"""Finds a policy by folder or Hub id. Nothing heavy is imported until one is loaded."""

import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from qecwitness.errors import InputError
from qecwitness.policy.libraries import refusing, train_extra

if TYPE_CHECKING:
    from qecwitness.gym.options import PromptStyle
    from qecwitness.gym.policies import Policy
    from qecwitness.policy.trained import TrainedPolicy

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.py)")
_POLICY_FILES = ("*.json", "*.stim", "*.dem", "*.safetensors", "*.jinja", "*.txt", "*.model")


def is_policy(name: str) -> bool:
    """Whether `name` is a folder or has the form of a Hub id, `owner/name`.

    A bare name must hold a model, so that a folder called `fusion_blossom` hides no decoder.
    """
    if os.path.isdir(name):
        return os.sep in name or any(Path(name).glob("*config.json"))
    return bool(_HUB_ID.fullmatch(name)) and not os.path.exists(name)


def load_policy(name: str | os.PathLike[str]) -> "TrainedPolicy":
    """Loads what `qecwitness train` wrote, from a folder or the Hugging Face Hub."""
    from qecwitness.policy.manifest import read_policy

    name = os.fspath(name)
    folder, manifest, level = read_policy(locate(name), name)
    with train_extra():
        from qecwitness.policy.trained import TrainedPolicy
        from qecwitness.policy.weights import load_saved, runnable_attention

    manifest = replace(manifest, attention=runnable_attention(manifest.attention))
    return TrainedPolicy(name, manifest, level, load_saved(folder, manifest))


def is_trained(name: str) -> bool:
    """Whether `qecwitness train` wrote it, and it is not just any model."""
    place = locate(name, ["policy.json", "run.json", "config.json"])
    return any((place / file).exists() for file in ("policy.json", "run.json"))


def load_any(name: str, style: "PromptStyle", max_tokens: int) -> "Policy":
    """A trained policy, or any causal language model, which gets prompts in this style."""
    if is_trained(name) or not (locate(name, ["config.json"]) / "config.json").exists():
        return load_policy(name)
    from qecwitness.gym.policies import PromptPolicy
    from qecwitness.policy.manifest import Manifest

    with train_extra():
        from qecwitness.policy.language_model import LanguageModel
        from qecwitness.policy.weights import load_model, load_tokenizer

    manifest = Manifest(level="", prompt_style=style, base=name)
    model = LanguageModel(load_model(name, manifest, frozen=True), load_tokenizer(name))
    return PromptPolicy(partial(model.reply, max_tokens=max_tokens), style)


def locate(name: str, files: Sequence[str] = _POLICY_FILES) -> Path:
    """The folder itself, or a download of those `files` that lie at the top of a Hub repository."""
    if os.path.isdir(name):
        return Path(name)
    if os.path.exists(name) or name.startswith((".", "/")):
        raise InputError(f"{name} is not a folder. Give a folder, or a Hub id such as owner/name.")
    with train_extra():
        from huggingface_hub import snapshot_download

    problem = f"{name} is no folder here, and the Hugging Face Hub did not give it"
    with refusing(problem, "Check the path or the id.", OSError, ValueError):
        return Path(snapshot_download(name, allow_patterns=list(files), ignore_patterns="*/*"))
