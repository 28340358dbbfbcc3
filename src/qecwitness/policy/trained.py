"""A trained model that answers syndromes. It sees the prompt, and no decoder takes part."""

import sinter

from qecwitness.errors import UnsupportedModelError
from qecwitness.gym.bits import from_ints, to_ints
from qecwitness.gym.levels import Level
from qecwitness.model.faults import FaultModel, Packed
from qecwitness.policy.compatibility import difference, level_difference
from qecwitness.policy.language_model import LanguageModel
from qecwitness.policy.manifest import CIRCUIT_FILE, Manifest

_REMEMBERED_SYNDROMES = 1 << 20  # about 100 MB


class TrainedPolicy(sinter.CompiledDecoder):  # type: ignore[misc]
    """Build one with `load_policy`. It is also what sinter calls a compiled decoder.

    Attributes:
        level: the level that it was trained for, rebuilt from the circuit that it carries.
    """

    def __init__(
        self, name: str, manifest: Manifest, level: Level, language_model: LanguageModel
    ) -> None:
        self.name, self.manifest, self.level = name, manifest, level
        self.language_model = language_model
        self._max_tokens = self.language_model.longest_answer(level)
        self._said: dict[int, str] = {}
        self._accepted = level

    def answer(self, level: Level, events: Packed) -> list[str]:
        """The generated text for each row of packed detection events."""
        if level is not self._accepted:
            self._refuse(level.name, level_difference(self.level, level))
            self._accepted = level
        if len(self._said) > _REMEMBERED_SYNDROMES:
            self._said.clear()
        syndromes = to_ints(events)
        if new := [syndrome for syndrome in dict.fromkeys(syndromes) if syndrome not in self._said]:
            rows = from_ints(new, self.level.num_detectors)
            prompts = self.level.prompts(rows, self.manifest.prompt_style)
            self._said.update(
                zip(new, self.language_model.reply(prompts, self._max_tokens), strict=True)
            )
        return list(map(self._said.__getitem__, syndromes))

    def predict(self, events: Packed) -> Packed:
        """The packed observable flips of each answer. Text with no frame corrects nothing."""
        return self.level.read_answers(events, self.answer(self.level, events))[0]

    def decode_shots_bit_packed(self, *, bit_packed_detection_event_data: Packed) -> Packed:
        return self.predict(bit_packed_detection_event_data)

    def require_own(self, model: FaultModel) -> None:
        self._refuse("this model", difference(self.level.target.model, model))

    def _refuse(self, other: str, problem: str | None) -> None:
        if problem:
            raise UnsupportedModelError(
                f"The policy {self.name} was trained on {self.level.name}, and {other} {problem}. "
                f"Use it on its own {CIRCUIT_FILE}, or train a policy for this circuit."
            )
