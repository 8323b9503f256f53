"""Time. Callers see aware datetimes; the store and the monitor use seconds since the epoch."""

from collections.abc import Callable
from datetime import UTC, date, datetime, time, tzinfo

from memshelf.base.errors import InputError

Clock = Callable[[], datetime]
When = datetime | date | str

HOUR = 3_600
DAY = 24 * HOUR


def system_clock() -> datetime:
    return datetime.now(UTC)


def to_datetime(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def to_seconds(when: When, zone: tzinfo = UTC, *, end_of_day: bool = False) -> float:
    """Read a datetime, a date or ISO 8601 text. One with no offset is in `zone`."""
    try:
        if isinstance(when, str):
            text = when.strip()
            when = date.fromisoformat(text) if len(text) <= len("2024-05-31") else datetime.fromisoformat(text)
        if not isinstance(when, datetime):
            when = datetime.combine(when, time.max if end_of_day else time.min)
        return (when if when.tzinfo else when.replace(tzinfo=zone)).astimezone(UTC).timestamp()
    except (ValueError, TypeError, OverflowError):
        raise InputError(f"{when!r:.80} is not a time. Write it as 2024-05-31 or 2024-05-31T14:30:00Z.") from None


def latest_expiry(*times: float | None) -> float | None:
    """The last of these times, where None is never."""
    return None if None in times else max(each for each in times if each is not None)
