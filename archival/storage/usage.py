"""How much something has been used: each use adds one, and the total fades."""

from memshelf.base.clock import DAY

HALF_LIFE = 7 * DAY


def faded(uses: float, used_at: float, now: float) -> float:
    """What a total of `uses`, last counted at `used_at`, is worth now."""
    return uses * float(0.5 ** (max(now - used_at, 0.0) / HALF_LIFE))
