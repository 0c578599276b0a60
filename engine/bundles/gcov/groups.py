"""Many short lists of indices, kept flat so that numpy can sum over all of them at once."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, chain

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]


def integers(values: Iterable[int]) -> Integers:
    return np.fromiter(values, np.int64)


class Groups:
    def __init__(self, groups: Sequence[Sequence[int]]) -> None:
        self._members = integers(chain.from_iterable(groups))
        self._bounds = integers(accumulate(map(len, groups), initial=0))

    def __getitem__(self, group: int) -> Integers:
        return self._members[self._bounds[group] : self._bounds[group + 1]]

    def sums(self, values: NDArray[np.int64 | np.bool_]) -> Integers:
        totals = np.zeros(len(self._members) + 1, np.int64)
        values.take(self._members).cumsum(out=totals[1:])
        return np.diff(totals.take(self._bounds))
