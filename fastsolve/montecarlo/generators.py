"""The random generator of each call of a trial function.

It is NumPy's PCG64, seeded by a `SeedSequence` of the cell's stream and the call's number. That
seeding is most of what a cheap trial costs, so its hash is computed here for many calls at once.
NumPy guarantees that the hash, which is O'Neill's seed_seq_fe, will not change.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.random import PCG64, Generator, SeedSequence
from numpy.random.bit_generator import ISpawnableSeedSequence

_FEWEST, _MOST = 8, 512  # calls that are seeded together


def _multipliers(first: int, factor: int, skipped: int) -> np.ndarray:
    """Nine terms of the geometric sequence with which the hash multiplies successive words."""
    powers = range(skipped, skipped + 9)
    return np.array([first * factor**power % 2**32 for power in powers], np.uint32)


_ENTROPY_MULTIPLIERS = _multipliers(0x43B0D7E5, 0x931E8875, 16)  # the stream has used sixteen
_OUTPUT_MULTIPLIERS = _multipliers(0x8B51F9DD, 0x58F38DED, 0)
_MIX_POOL, _MIX_WORD = np.uint32(0xCA01F9DD), np.uint32(0x4973F715)


def _seed_sequence(stream: bytes, number: int) -> SeedSequence:
    return SeedSequence(np.frombuffer(stream + number.to_bytes(8, "little"), "<u4"))


def generator(stream: bytes, number: int) -> Generator:
    return Generator(PCG64(_seed_sequence(stream, number)))


def _folded(words: np.ndarray) -> np.ndarray:
    return words ^ (words >> 16)


def _hashed(words: np.ndarray, multipliers: np.ndarray) -> np.ndarray:
    return _folded((words ^ multipliers[:-1]) * multipliers[1:])


def _states(stream: bytes, start: int, stop: int) -> np.ndarray:
    """A row for each call: what its `SeedSequence` would give to PCG64."""
    pool = SeedSequence(np.frombuffer(stream, "<u4")).pool
    halves = np.arange(start, stop, dtype="<u8").view("<u4").reshape(-1, 2)
    hashes = _hashed(halves.repeat(4, axis=1), _ENTROPY_MULTIPLIERS)
    for half in (hashes[:, :4], hashes[:, 4:]):
        pool = _folded(_MIX_POOL * pool - _MIX_WORD * half)
    output = _hashed(np.hstack([pool, pool]), _OUTPUT_MULTIPLIERS)
    return output.astype("<u4").view("<u8").astype(np.uint64)


class _HashedSeed(ISpawnableSeedSequence):
    """A `SeedSequence` whose first answer is known. It is made only if a trial asks for more."""

    def __init__(self, stream: bytes, number: int, state: np.ndarray) -> None:
        self._stream = stream
        self._number = number
        self._state: np.ndarray | None = state

    @functools.cached_property
    def _sequence(self) -> SeedSequence:
        return _seed_sequence(self._stream, self._number)

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        state, self._state = self._state, None
        return self._sequence.generate_state(n_words, dtype) if state is None else state

    def spawn(self, n_children: int) -> Any:
        return self._sequence.spawn(n_children)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._sequence, name)

    def __reduce__(self) -> Any:
        return self._sequence.__reduce__()


def generators(stream: bytes, start: int, stop: int) -> Iterator[Generator]:
    """`generator` for each number from `start` up to `stop`."""
    if stop - start < _FEWEST:
        yield from (generator(stream, number) for number in range(start, stop))
        return
    for first in range(start, stop, _MOST):
        for number, state in enumerate(_states(stream, first, min(first + _MOST, stop)), first):
            yield Generator(PCG64(_HashedSeed(stream, number, state)))
