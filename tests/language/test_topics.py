import random
from itertools import combinations
from pathlib import Path
from statistics import mean

import numpy as np
import pytest
import yaml

from memshelf.archival.embedding.embedders import EmbedderSettings, get_embedder
from memshelf.language.topics.finding import find_topics


def samples(name):
    return yaml.safe_load(Path(__file__).with_name(f"{name}.yaml").read_text(encoding="utf-8"))


SAMPLES = samples("topic_samples")


@pytest.fixture(scope="module")
def embed():
    vectors = {}

    def cached(texts):
        # One at a time: the quantized model's vectors vary a little with their batch, and so would with test order.
        for text in set(texts) - vectors.keys():
            vectors[text] = get_embedder(EmbedderSettings()).embed([text])[0]
        return np.array([vectors[text] for text in texts])

    return cached


def no_embedding(texts):
    raise AssertionError("Structure settles this block.")


def split(texts, embed=no_embedding, **options):
    topics = find_topics(texts, embed, **options)
    assert sorted(index for topic in topics for index in topic.members) == list(range(len(texts)))
    return {topic.name: [texts[index] for index in topic.members] for topic in topics}


def lines_of(block):
    return [line for lines in block.values() for line in lines]


def pair_f1(block, shuffled, embed):
    """How well the split agrees with the labels on which pairs of lines belong together."""
    texts = lines_of(block)
    if shuffled:
        random.Random(1).shuffle(texts)
    found, right = (
        {pair for lines in topics.values() for pair in combinations(sorted(lines), 2)}
        for topics in (split(texts, embed), block)
    )
    return 2 * len(found & right) / (len(found) + len(right))


def test_sections_under_a_title_are_topics():
    texts = ["# Acme", "## Open issues", "- login", "### Old", "- export", "## People", "- Ada", "- Bob"]
    assert split(texts) == {"open_issues": texts[:5], "people": texts[5:]}


def test_repeated_keys_are_topics():
    texts = [f"{key}: fact {number}" for number in range(3) for key in ["Business", "Contact", "Preference", "Roof"]]
    assert split(texts) == {
        "business": texts[::4],
        "contact": texts[1::4],
        "preferences": texts[2::4],
        "roof": texts[3::4],
    }


def test_topics_past_the_most_stay_with_the_main_one():
    texts = [f"{key}: fact" for key in ["Oak", "Elm", "Ash", "Fir"] for _ in range(2)]
    assert split(texts, most=2) == {"oak": texts[:2] + texts[4:], "elm": texts[2:4]}
    assert split(texts, most=1) == {"oak": texts}


@pytest.mark.parametrize(
    "texts",
    [
        [f"2024-05-{day + 10}: {line}" for day, line in enumerate(lines_of(SAMPLES["user_life"]))],
        [line for day in range(10, 15) for line in (f"## 2024-05-{day}", "Called Ada.", "Fixed a bug.")],
        [f"{speaker}: line {number}" for number in range(5) for speaker in ("Ada", "Bob")],
        [
            f"Customer called support to ask about {thing}"
            for thing in ["cats", "tax", "SQL", "rice", "cars", "flu"] * 2
        ],
        [f"Note {number}: something happened" for number in range(2_000)],
        SAMPLES["one_support_log"]["log"],
        ["x" * 1_000_000],
        ["", " ", "# Title"],
    ],
)
def test_a_log_is_one_topic(texts):
    assert len(split(texts)) == 1


def test_distinct_keys_are_not_topics(embed):
    texts = ["Width: 20 cm", "Height: 30 cm", "Depth: 5 cm", "Weight: 2 kg", "Length: 1 m", "Volume: 3 l"]
    assert len(split(texts, embed)) == len(split(texts, None)) == 1


def test_with_no_model_only_structure_splits():
    assert len(split(lines_of(SAMPLES["user_life"]), lambda texts: None)) == 1
    assert split(lines_of(SAMPLES["customer_keys"]), None)["contact"] == SAMPLES["customer_keys"]["contact"]
    assert find_topics([]) == []


@pytest.mark.parametrize("name", ["customer_plain", "customer_keys", "customer_repeated_subject", "project"])
def test_a_profile_splits_as_a_person_would(name, embed):
    calls = []
    assert split(lines_of(SAMPLES[name]), lambda texts: calls.append(texts) or embed(texts)) == SAMPLES[name]
    assert len(calls) == 1


def test_preferences_about_email_are_not_contact_details(embed):
    block = {
        "business": ["Bloom & Co runs six flower shops.", "It is a family business.", "Most sales come from weddings."],
        "contact": ["Priya Nair is our contact.", "Her email is priya@bloom.example.", "Her phone is 0113 496 0000."],
        "preferences": ["She prefers email to phone calls.", "She dislikes long messages.", "She wants short replies."],
    }
    assert split(lines_of(block), embed) == block


def test_names_last_as_a_block_grows(embed):
    block = SAMPLES["customer_plain"]
    assert set(split([line for lines in block.values() for line in lines[:3]], embed)) == set(block)


def test_a_long_block_splits_like_a_short_one(embed):
    block = SAMPLES["project"]
    assert split(lines_of(block) * 160, embed) == {name: lines * 160 for name, lines in block.items()}


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("file", ["topic_samples", "topic_samples_held_out"])
def test_varied_blocks_split_close_to_their_labels(file, shuffled, embed):
    assert mean(pair_f1(block, shuffled, embed) for block in samples(file).values()) > 0.8
