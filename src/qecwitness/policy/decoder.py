"""A trained policy as a sinter decoder."""

import os
from typing import TYPE_CHECKING, Any

import sinter
import stim

from qecwitness.model.dem import ParsedDem
from qecwitness.policy.loading import load_policy

if TYPE_CHECKING:
    from qecwitness.policy.trained import TrainedPolicy


class PolicyDecoder(sinter.Decoder):  # type: ignore[misc]
    """For `sinter.collect(custom_decoders={"policy": PolicyDecoder("runs/l2")})`.

    Args:
        name: a folder that `qecwitness train` wrote, or a Hub id. Each process that compiles the
            decoder loads the weights itself, once.
    """

    def __init__(self, name: str | os.PathLike[str]) -> None:
        self.name = os.fspath(name)
        self._policy: TrainedPolicy | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return PolicyDecoder, (self.name,)

    def compile_decoder_for_dem(self, *, dem: stim.DetectorErrorModel) -> "TrainedPolicy":
        """Raises UnsupportedModelError for any model but that of the policy's own circuit."""
        self._policy = self._policy or load_policy(self.name)
        self._policy.require_own(ParsedDem(dem).model)
        return self._policy
