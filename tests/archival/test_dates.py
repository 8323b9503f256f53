from datetime import UTC, datetime

import pytest

from memshelf.base.clock import to_datetime
from memshelf.base.errors import InputError
from memshelf.language.dates.spans import named_spans, parse_timeframe

NOW = datetime(2026, 3, 4, 9, tzinfo=UTC)  # a Wednesday


def days(span):
    return " ".join(to_datetime(end).date().isoformat() for end in span)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("today", "2026-03-04 2026-03-04"),
        ("Yesterday", "2026-03-03 2026-03-03"),
        ("last week", "2026-02-23 2026-03-04"),
        ("this week", "2026-03-02 2026-03-08"),
        ("in the past two weeks", "2026-02-18 2026-03-04"),
        ("3 days", "2026-03-01 2026-03-04"),
        ("last 24h", "2026-03-03 2026-03-04"),
        ("3 days ago", "2026-03-01 2026-03-01"),
        ("last Friday", "2026-02-27 2026-02-27"),
        ("May 2023", "2023-05-01 2023-05-31"),
        ("may", "2025-05-01 2025-05-31"),
        ("8th of May, 2023", "2023-05-08 2023-05-08"),
        ("Oct 13, 2023", "2023-10-13 2023-10-13"),
        ("2024", "2024-01-01 2024-12-31"),
        ("since 2024-02-29", "2024-02-29 2026-03-04"),
    ],
)
def test_timeframes(words, expected):
    assert days(parse_timeframe(words, NOW)) == expected


@pytest.mark.parametrize("words", ["", "whenever", "31 June 2023", "before May 2023", "9999 years ago"])
def test_a_timeframe_that_is_not_understood_is_refused(words):
    with pytest.raises(InputError, match="not a timeframe"):
        parse_timeframe(words, NOW)


def test_only_real_dates_are_read_from_a_query():
    assert named_spans("May I see INV-2024-0042 from Jan?", NOW) == []
    assert [days(span) for span in named_spans("What broke in May?", NOW)] == ["2025-05-01 2025-05-31"]
