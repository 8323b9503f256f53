from hypothesis import given
from hypothesis import strategies as st

from memshelf.base.tokens import count_tokens, encoding


@given(st.text(st.sampled_from("ab A1./'<>\n\n\r\t 会é\x1c\x85")))
def test_counting_by_line_gives_tiktokens_count(text):
    assert count_tokens(text) == len(encoding().encode_ordinary(text))


def test_the_vocabulary_is_o200k_base():
    assert encoding().encode_ordinary("Hello, world!") == [13225, 11, 2375, 0]


def test_special_tokens_and_long_runs_are_plain_text():
    assert count_tokens("<|endoftext|>") > 1
    assert count_tokens(" " * 1_000_000) < 10_000
