import sys
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memshelf.language.terms import TIME_TERMS, normalized, query_terms, stems_of, terms

FORMS = ["NFC", "NFD", "NFKC", "NFKD"]


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        ("Zoë’s cafés", "zoe ’ s cafe"),
        ("INV-42 costs 1,200", "inv-42 inv 42 cost 1200"),
        ("東京 ｶﾞ", "東 京 東京 ガ"),
        ("हिन्दी", "हिन्दी"),
    ],
)
def test_terms_stay_as_archives_have_stored_them(text, stored):
    assert terms(text) == stored.split()


def test_a_query_keeps_vague_words_that_a_comparison_of_subjects_drops():
    text = "Why will the cats never eat?"
    assert query_terms(text) == ["will", "cat", "never", "eat"]
    assert stems_of(text) == ["cat", "eat"]


def test_months_and_weekdays_are_terms_of_time_but_may_is_not():
    assert [term in TIME_TERMS for term in terms("January Sunday may")] == [True, True, False]


@given(st.sampled_from(FORMS), st.text("aé한™ \u0301\u0316\u0344\u034f\u05b0\u0f73\uff9e"), st.integers(1, 40))
def test_normalizing_agrees_with_the_standard_library(form, text, times):
    text = "".join(char * times for char in text)
    assert normalized(form, text) == unicodedata.normalize(form, text)


def test_no_long_run_of_marks_reaches_the_standard_librarys_quadratic_sort_unsorted(monkeypatch):
    normalize, given_texts = unicodedata.normalize, []
    characters = map(chr, range(sys.maxunicode + 1))
    marks = [char for char in characters if unicodedata.combining(normalize("NFKD", char)[0])]
    monkeypatch.setattr(unicodedata, "normalize", lambda form, text: given_texts.append(text) or normalize(form, text))
    normalized("NFKC", "a" + "".join(marks * 2))
    assert unicodedata.is_normalized("NFKD", max(given_texts, key=len))
