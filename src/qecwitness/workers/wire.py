"""Messages between qecwitness and a worker: JSON, then the raw bytes of each array in it."""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

_LENGTH = struct.Struct("<Q")
_ARRAY = "\0array"


def encode(message: Any) -> list[bytes | memoryview]:
    buffers: list[bytes | memoryview] = []

    def describe(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
            raise TypeError(f"cannot send {type(value).__name__}, only plain data and arrays")
        buffers.append(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        return {_ARRAY: [value.dtype.str, value.shape]}

    text = json.dumps(message, default=describe).encode()
    return [_LENGTH.pack(len(text)) + text, *buffers]


def decode(receive_into: Callable[[memoryview], int]) -> Any:
    """Reads one message. Raises EOFError if the other side has gone."""

    def read(size: int) -> bytearray:
        buffer = bytearray(size)
        rest = memoryview(buffer)
        while rest:
            count = receive_into(rest)
            if not count:
                raise EOFError
            rest = rest[count:]
        return buffer

    def revive(value: dict[str, Any]) -> Any:
        if _ARRAY not in value:
            return value
        dtype, shape = value[_ARRAY]
        size = np.dtype(dtype).itemsize * math.prod(shape)
        return np.frombuffer(read(size), dtype).reshape(shape)

    return json.loads(read(_LENGTH.unpack(read(_LENGTH.size))[0]), object_hook=revive)
