from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from memshelf.base.clock import to_datetime
from memshelf.base.errors import InputError
from memshelf.language.dates.columns import DateColumn
from memshelf.language.dates.leading import leading_date
from memshelf.language.dates.spans import named_spans, parse_timeframe
from memshelf.language.exact_values import missing_values

WRITTEN = datetime(2024, 6, 10, tzinfo=UTC).timestamp()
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
        ("a couple of days ago", "2026-03-02 2026-03-02"),
        ("2024-05", "2024-05-01 2024-05-31"),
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


@pytest.mark.parametrize(
    "words", ["", "whenever", "31 June 2023", "before May 2023", "9999 years ago", "03/04/2024", "May 0"]
)
def test_a_timeframe_that_is_not_understood_is_refused(words):
    with pytest.raises(InputError, match="not a timeframe"):
        parse_timeframe(words, NOW)


def test_only_real_dates_are_read_from_a_query():
    assert named_spans("May I see INV-2024-0042 from Jan?", NOW) == []
    assert [days(span) for span in named_spans("What broke in May?", NOW)] == ["2025-05-01 2025-05-31"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2024-05-31: call", "2024-05-31"),
        ("- [2024-05-31 14:30] call", "2024-05-31T14:30"),
        ("2024-05-31T14:30:00+02:00 call", "2024-05-31T12:30"),
        ("2024-05-31 14:30-15:00 call", "2024-05-31T14:30"),
        ("## 2024/05/31", "2024-05-31"),
        ("31 May 2024 - call", "2024-05-31"),
        ("**May 31, 2024** call", "2024-05-31"),
        ("May 31st at 2pm, call", "2024-05-31T14:00"),
        ("Mon 3 June: call", "2024-06-03"),
        ("Dec 30: call", "2023-12-30"),
        ("Feb 29: call", "2024-02-29"),
        ("31.05.2024 call", "2024-05-31"),
        ("5/31/2024 call", "2024-05-31"),
        ("2024-05-31 3 tickets closed", "2024-05-31"),
    ],
)
def test_leading_dates(text, expected):
    assert leading_date(text, UTC, WRITTEN) == datetime.fromisoformat(expected).replace(tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "text",
    [
        "01/02/2024 x",
        "1.2.3 is out",
        "May I ask",
        "May 45 x",
        "2024-13-45",
        "Due 2024-05-31",
        "3 may fail",
        "0001-01-01",
    ],
)
def test_ambiguous_dates_and_non_dates(text):
    assert leading_date(text, UTC, WRITTEN) is None


def test_a_date_is_in_the_given_zone():
    assert (
        leading_date("2024-05-31", ZoneInfo("Asia/Tokyo"), WRITTEN) == datetime(2024, 5, 30, 15, tzinfo=UTC).timestamp()
    )


@pytest.mark.parametrize(
    "written",
    [
        "2024-09-25",
        "2024/9/25",
        "2024.09.25",
        "25/09/2024",
        "9-25-2024",
        "25. 9. 2024",
        "25-Sep-2024",
        "Sept. 25, 2024",
        "25th of September 2024",
    ],
)
def test_a_date_means_the_same_in_an_entry_a_query_a_column_and_a_condensed_text(written):
    assert leading_date(f"{written}: call", UTC, WRITTEN) == datetime(2024, 9, 25, tzinfo=UTC).timestamp()
    assert [days(span) for span in named_spans(f"Who called on {written}?", NOW)] == ["2024-09-25 2024-09-25"]
    assert DateColumn([written]).read(written) == datetime(2024, 9, 25)
    assert missing_values(f"Due {written}", "Due 2024年9月25日") == []
    assert missing_values(f"Due {written}", "Due 2024-09-26") == [written]


def test_an_ambiguous_date_is_never_guessed():
    assert leading_date("03/04/2024: call", UTC, WRITTEN) is None
    assert named_spans("Who called on 03/04/2024?", NOW) == []
    assert missing_values("Due 03/04/2024", "Due 4 March 2024 or 3 April 2024") == ["03/04/2024"]
    with pytest.raises(InputError, match="either the day or the month"):
        DateColumn(["03/04/2024"]).read("03/04/2024")


@pytest.mark.parametrize("text", ["APRİL 5: call", "Aprıl 5: call"])
def test_a_month_typed_with_a_turkish_i_is_read(text):
    assert leading_date(text, UTC, WRITTEN) == datetime(2024, 4, 5, tzinfo=UTC).timestamp()
