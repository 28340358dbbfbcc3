"""The shortcuts that a search of a gadget takes, until the code is seen to break one."""

from dataclasses import dataclass, field


@dataclass
class Plan:
    """Which shortcuts still hold.

    Attributes:
        sealed: the code keeps no state.
        forgetful: it reads neither earlier calls' results nor the number of qubits.
        covers_coins: both values of every random result are followed.
        kept: the qubits that are used again without a reset.
        inlined: the functions whose answers cannot be shared.
    """

    sealed: bool = True
    forgetful: bool = True
    covers_coins: bool = True
    kept: set[int] = field(default_factory=set)
    inlined: set[object] = field(default_factory=set)


class Replanned(BaseException):
    """The plan has changed, and a new walker has to start again."""
