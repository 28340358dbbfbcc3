"""A trained model that answers syndromes. It sees the prompt, and no decoder takes part."""

from functools import partial

import sinter

from qecwitness.errors import UnsupportedModelError
from qecwitness.gym.levels import Level
from qecwitness.gym.policies import AskedOnce, PromptPolicy
from qecwitness.model.faults import FaultModel, Packed
from qecwitness.policy.compatibility import difference, level_difference
from qecwitness.policy.language_model import LanguageModel
from qecwitness.policy.manifest import Manifest


class TrainedPolicy(sinter.CompiledDecoder):  # type: ignore[misc]
    """Build one with `load_policy`. It is also what sinter calls a compiled decoder.

    Attributes:
        level: the level that it was trained for, rebuilt from the circuit that it carries.
        learned_from: the digests of the recorded shots that it was trained on.
    """

    def __init__(
        self, name: str, manifest: Manifest, level: Level, language_model: LanguageModel
    ) -> None:
        self.name, self.manifest, self.level = name, manifest, level
        self.language_model = language_model
        self.learned_from = manifest.recorded
        reply = partial(language_model.reply, max_tokens=language_model.longest_answer(level))
        self._generated = AskedOnce(PromptPolicy(reply, manifest.prompt_style))
        self._accepted = level

    def answer(self, level: Level, events: Packed) -> list[str]:
        """The generated text for each row of packed detection events."""
        self.require_level(level)
        return self._generated.answer(self.level, events)

    def predict(self, events: Packed) -> Packed:
        """The packed observable flips of each answer. Text with no frame corrects nothing."""
        return self.level.read_answers(events, self.answer(self.level, events))[0]

    def decode_shots_bit_packed(self, *, bit_packed_detection_event_data: Packed) -> Packed:
        return self.predict(bit_packed_detection_event_data)

    def require_level(self, level: Level) -> None:
        if level is not self._accepted:
            self._refuse(level.name, level_difference(self.level, level))
            self._accepted = level

    def require_own(self, model: FaultModel) -> None:
        self._refuse("this model", difference(self.level.target.model, model))

    def _refuse(self, other: str, problem: str | None) -> None:
        if problem:
            raise UnsupportedModelError(
                f"The policy {self.name} was trained on {self.level.name}, and {other} {problem}. "
                f"Use it on its own {self.manifest.circuit_file}, or train a policy for this one."
            )
