"""Which passages follow on from which. Nobody tells the archive, so it is worked out from their times and meanings.

In a conversation or a running log, each passage resembles the one before it. In a heap of independent facts it does
not, and there a passage's neighbours must count for nothing.
"""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from memshelf.archival.embedding.vectors import Floats, Integers, dot_each
from memshelf.archival.search.pool import Pool
from memshelf.base.clock import HOUR

NEAR, WIDE = 2, 8  # passages on each side

_PAUSE = HOUR  # a longer silence ends a sitting
_STRETCH = 20  # passages on each side, over which likeness and turn-taking are averaged
# Averages at which a stretch starts to count, and counts in full. Shuffled facts are alike by 0, dialogue by about 0.3.
_ALIKE = 0.06, 0.16
_TAKING_TURNS = 0.1, 0.3


class Sittings:
    """A pool sorted by conversation or block and then by time, and cut into sittings at each long pause.

    A passage's place in this order is its slot. `order` gives each slot's row in the pool, and `slots` each row's slot.
    """

    def __init__(self, pool: Pool, centre: Floats, earlier: "Sittings | None") -> None:
        self.centre = centre
        self.order: Integers = np.lexsort((pool.columns["at"], pool.columns["thread"]))
        every = np.arange(len(pool))
        self.slots: Integers = np.empty_like(every)
        self.slots[self.order] = every
        self.columns = {name: pool.columns[name][self.order] for name in pool.columns.dtype.names or ()}
        at, speaker, thread = (self.columns[name] for name in ("at", "speaker", "thread"))

        self.follows = (thread == before(thread, -1)) & (at - before(at, -np.inf) <= _PAUSE)
        self.opens = ~self.follows
        if pool.sample is not None:  # candidates come in short runs by arrival, with unseen passages between them
            arrived, times = pool.columns["position"], pool.columns["at"]
            self.follows &= np.abs(self.columns["position"] - before(self.columns["position"], 0)) == 1
            self.opens &= ((arrived - before(arrived, 0) == 1) & (abs(times - before(times, 0)) > _PAUSE))[self.order]
        starts = np.flatnonzero(~self.follows)
        sitting = np.cumsum(~self.follows) - 1
        self._first, self._end = starts[sitting], np.append(starts[1:], len(pool))[sitting]

        is_regular = (speaker > 0) & (np.bincount(speaker)[speaker] > 2)  # or else it may be a title: "Setup: ..."
        taking_turns = np.interp(self._usual(is_regular & (speaker != before(speaker, 0))), _TAKING_TURNS, (0, 1))
        if pool.width:
            connected = np.interp(self._usual(self._likeness(pool, earlier)), _ALIKE, (0, 1))
        else:
            connected = taking_turns
        # From 0 to 1: how far neighbours bear on a passage, and how far it is a turn in a dialogue.
        self.connected: Floats = np.maximum(connected, self.columns["in_conversation"]).astype(np.float32)
        self.dialogue: Floats = (self.connected * taking_turns).astype(np.float32)

    def window(self, slots: Integers, reach: int) -> tuple[Integers, Integers]:
        """The first slot, and the one past the last, within reach of each slot and in its sitting."""
        return np.maximum(slots - reach, self._first[slots]), np.minimum(slots + reach + 1, self._end[slots])

    def near(self, slots: Integers) -> Integers:
        """A column for each slot: itself and its near neighbours, with repeats at the ends of a sitting."""
        first, end = self.window(slots, NEAR)
        near: Integers = np.minimum(first + np.arange(2 * NEAR + 1)[:, None], end - 1)
        return near

    def _usual(self, values: NDArray[Any]) -> NDArray[Any]:
        """The average over the stretch around each passage, drawn towards 0 where there is little to go on."""
        return np.asarray(_stretch_sums(values * self.follows) / (_stretch_sums(self.follows) + 5))

    def _likeness(self, pool: Pool, earlier: "Sittings | None") -> Floats:
        """The cosine of each passage with the one before it, as seen from the centre."""
        self.towards_centre: Floats = dot_each(pool.vectors, self.centre)  # these two are by chunk
        square = self.centre @ self.centre
        self.from_centre: Floats = np.sqrt(np.maximum(1 - 2 * self.towards_centre + square, 1e-6))

        # The pairs' dot products are the costly part, and most outlive an insert. They are kept by row.
        own = self.columns["first_chunk"]
        previous = before(own, 0)
        self._partners: Integers = previous[self.slots]
        self._dots: Floats = np.zeros(len(pool), np.float32)
        stale = np.ones(len(pool), bool)
        if earlier is not None:
            known = len(earlier._dots)
            self._dots[:known], stale[:known] = earlier._dots, earlier._partners != self._partners[:known]
        chunks = pool.columns["first_chunk"][stale]
        self._dots[stale] = np.einsum("ij,ij->i", pool.vectors[chunks], pool.vectors[self._partners[stale]])

        centred = self._dots[self.order] - self.towards_centre[own] - self.towards_centre[previous] + square
        likeness: Floats = centred / (self.from_centre[own] * self.from_centre[previous])
        return likeness


_latest: WeakKeyDictionary[Pool, Sittings] = WeakKeyDictionary()  # worked out again only when the pool has changed


def sittings_of(pool: Pool, centre: Floats) -> Sittings:
    sittings = _latest.get(pool)
    if sittings is None or len(sittings.order) != len(pool) or not np.array_equal(sittings.centre, centre):
        sittings = _latest[pool] = Sittings(pool, centre, sittings)
    return sittings


def _stretch_sums(values: NDArray[Any]) -> NDArray[Any]:
    running = np.concatenate((np.zeros(_STRETCH + 1), values, np.zeros(_STRETCH))).cumsum()
    return np.asarray(running[2 * _STRETCH + 1 :] - running[: len(values)])


def before(values: NDArray[Any], first: float) -> NDArray[Any]:
    """Each item's predecessor."""
    return np.concatenate((np.array([first], values.dtype), values[:-1]))
