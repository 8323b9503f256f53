from datetime import date
from zoneinfo import ZoneInfo

import pytest

from memshelf.archival.embedding.embedders import EmbedderSettings
from memshelf.base.errors import InputError

NO_MODEL = EmbedderSettings("none")
THINGS = ["printer", "garden", "server", "kitchen", "bicycle", "budget", "library", "roof", "piano", "camera"]
STATES = "was repaired|needs paint|is too loud|arrived late|looks fine|was sold|got wet|is on loan|was moved|costs more"
NOTES = [f"The {thing} {state}." for state in STATES.split("|") for thing in THINGS]


def texts(hits):
    return [hit.text for hit in hits]


def test_a_passage_is_found_by_meaning_alone(archive):
    archive.insert_many([*NOTES, "She cannot eat peanuts."])
    assert archive.search("food allergies")[0].text == "She cannot eat peanuts."


def test_the_end_of_a_long_passage_is_found_and_comes_back_whole(archive):
    long = "The weather stayed mild all through the season. " * 63 + "The spare key is under the blue pot."
    archive.insert_many([long, *NOTES])
    assert texts(archive.search("Where is the backup key?", 3)).count(long) == 1


def test_a_line_amid_repetition_is_found_by_meaning_alone(archive):
    log = [f"Check {number} of the routine passed." for number in range(90)]
    long = " ".join([*log[:40], "Ada cannot eat shellfish.", *log[40:]])
    archive.insert_many([long, "The cat sleeps.", "The build uses Make.", "Meetings are on Monday."])
    assert archive.search("seafood allergy")[0].text == long


@pytest.mark.parametrize("embedder", [EmbedderSettings(), NO_MODEL])
@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("星期四", "会议改到星期四下午"),
        ("会議", "明日の会議は中止です"),
        ("status: done", "Ticket 7 has status: done"),
        ('"', 'The pipe is 3" wide'),
        ("'", "Meet at five o'clock"),
        ("C++", "The engine is written in C++"),
        ("Will", "Will owns the rota"),
        ("🎉", "Shipped 🎉"),
        ("cafe", "Lunch at the Café"),
        ("ada@example.org", "Write to ada@example.org."),
        ("12500", "We paid $12,500"),
    ],
)
def test_exact_words_are_found_first(open_archive, embedder, query, text):
    archive = open_archive(embedder=embedder)
    archive.insert_many([*NOTES[:30], text, "Plan C is written in C#", *NOTES[30:60]])
    assert archive.search(query)[0].text == text


def test_a_chinese_word_is_found_first_among_200_english_notes(archive):
    archive.insert_many([*NOTES, "会议改到星期四下午", *(f"On Thursday: {note}" for note in NOTES)])
    assert archive.search("星期四")[0].text == "会议改到星期四下午"


def test_one_stray_word_does_not_outrank_the_meaning(archive):
    outage = "A 40-minute outage was caused by an expired certificate on the load balancer."
    archive.insert_many([outage, "Ada sat down for lunch.", "Mars has two moons.", "Taxes are due in spring."])
    assert archive.search("Why did the website's servers crash and stay down?")[0].text == outage


def test_a_name_is_told_from_a_common_word_by_how_the_archive_writes_it(archive):
    archive.insert_many(f"{name} will return the {thing}." for name in ("Ada", "Grace") for thing in THINGS)
    assert "subject" in archive.search("what has ada borrowed")[0].signals
    assert "subject" not in archive.search("Return a piano")[0].signals


def test_the_lines_of_two_blocks_are_not_each_others_neighbours(open_memory, clock):
    memory = open_memory({"pets": {}, "cars": {}})
    pets = ["Ada: We got a kitten.", "Bob: I love kittens.", "Ada: The kitten sleeps all day.", "Bob: Cats do sleep."]
    cars = ["Ada: The car broke down.", "Bob: Cars do break.", "Ada: The car's engine died.", "Bob: Engines are dear."]
    pets += ["Ada: What shall I call the cat?", "Bob: Call the cat Biscuit."]
    cars += ["Ada: The garage has the car.", "Bob: That garage is good with cars."]
    for pet, car in zip(pets, cars, strict=True):
        for label, line in ("pets", pet), ("cars", car):
            clock.advance(seconds=10)
            memory.call("memory_insert", {"label": label, "new_string": line})
    for label in "pets", "cars":
        memory.call("memory_rethink", {"label": label, "new_memory": "Nothing."})
    answers = [hit.text for hit in memory.archive.search("What is the cat called?", 20) if "answers" in hit.signals]
    assert answers == ["Bob: Call the cat Biscuit."]


def test_a_short_code_in_a_long_passage_is_found_first(archive):
    long = "The weather stayed mild all through the season. " * 40 + "Z23Q"
    archive.insert_many([long, *(f"Booking code Z{number}R" for number in range(10, 60))])
    assert archive.search("booking code Z23Q")[0].text == long


def test_one_invoice_number_is_found_among_a_thousand(archive):
    archive.insert_many(f"Invoice INV-2024-{number:04} was paid." for number in range(1_000))
    for query in ("INV-2024-0042", "what happened to inv-2024-0042?"):
        assert archive.search(query)[0].text == "Invoice INV-2024-0042 was paid."


@pytest.mark.parametrize("query", ["meetings", "When are the meetings?", "What day are meetings on?"])
def test_an_update_comes_before_the_fact_that_it_replaces(archive, clock, query):
    archive.insert("Meetings are on Monday.")
    clock.advance(days=3)
    archive.insert("Meetings moved to Thursday.")
    assert texts(archive.search(query)) == ["Meetings moved to Thursday.", "Meetings are on Monday."]
    assert archive.search("Monday meetings")[0].text == "Meetings are on Monday."


def test_filters_apply_before_the_best_are_chosen(archive):
    archive.insert_many(NOTES)
    archive.insert("Quarks are confined.", ["physics", "odd"], "2024-05-31T22:00:00Z", "Ada")
    archive.insert("Gluons bind them.", ["physics"], "2024-06-01")
    for options in (
        {"tags": ["odd", "absent"]},
        {"tags": "physics,odd", "tag_match_mode": "all"},
        {"author": "Ada"},
        {"end": date(2024, 5, 31)},
        {"timeframe": "May 2024"},
    ):
        assert texts(archive.search("The printer was repaired", 3, **options)) == ["Quarks are confined."]
    assert archive.search("printer", tags="absent") == archive.search("printer", author="Nobody") == []


def test_times_with_no_offset_are_in_the_agents_zone(open_archive):
    archive = open_archive(embedder=NO_MODEL, zone=ZoneInfo("Asia/Tokyo"))
    archive.insert("late call", at="2024-05-31T22:00:00Z")
    assert archive.search("call", start="2024-06-01", end="2024-06-01")
    assert not archive.search("call", end="2024-05-31")


def test_a_date_or_an_author_in_the_query_picks_among_like_passages(archive):
    archive.insert_many(
        {"text": "Went for a run by the river.", "at": date(2023, month, 9), "author": author}
        for month in range(1, 10)
        for author in ("Ada", "Grace")
    )
    for author in ("Ada", "Grace"):
        best = archive.search(f"Where did {author} run in May 2023?")[0]
        assert (best.at.month, best.author) == (5, author)
        assert best.score == pytest.approx(sum(best.signals.values()))
        assert {"meaning", "words", "date", "author"} <= best.signals.keys()


def test_an_answer_is_found_through_its_question_in_a_conversation_only(open_archive):
    turns = [*NOTES[:20], "What is your cat called?", "Biscuit.", *NOTES[20:40]]
    chat, heap = open_archive("chat"), open_archive("heap")
    chat.insert_many({"text": text, "conversation": "c1"} for text in turns)
    heap.insert_many({"text": text, "at": date(2000 + number, 1, 1)} for number, text in enumerate(turns))

    def answer(archive):
        return next(hit for hit in archive.search("the name of the cat", 50) if hit.text == "Biscuit.")

    assert "Biscuit." in texts(chat.search("the name of the cat", 2))
    assert answer(chat).signals["answers"] > 0
    assert not {"answers", "words_around"} & answer(heap).signals.keys()


def test_unrelated_facts_stored_together_lend_each_other_nothing(archive):
    archive.insert_many(
        [
            "Which port does the proxy use?",
            "Bananas ripen in paper bags.",
            "The tenant pays on the first.",
            "Mars has two moons.",
            "Her violin needs strings.",
            "Taxes are due in spring.",
            "The dog fears thunder.",
            "Chess club meets upstairs.",
        ]
    )
    bananas = next(hit for hit in archive.search("proxy port") if "Bananas" in hit.text)
    assert not {"answers", "words_around"} & bananas.signals.keys()


def test_entries_are_ranked_with_the_archive_and_a_text_in_both_is_one_hit(open_memory):
    memory = open_memory({"home": {}})
    memory.archive.insert_many(NOTES[:5])
    memory.entries.move(memory.archive.insert("The wifi password is tulip."), "home")
    memory.blocks["home"].insert("Router: attic")
    hits = memory.search("wifi router password")
    assert [(hit.text, hit.block) for hit in hits[:2]] == [
        ("The wifi password is tulip.", "home"),
        ("Router: attic", "home"),
    ]
    assert len(hits) == 7
    assert memory.search("router", tags="absent") == []
    memory.blocks["home"].replace("attic", "cellar")
    assert memory.search("router")[0].text == "Router: cellar"


def test_the_best_hit_of_each_search_is_counted_once(open_memory):
    memory = open_memory({"now": {"kind": "working"}})
    first, _ = memory.archive.insert_many(["apples", "engines"])
    memory.archive.search("apples")
    memory.archive.search("apple")
    assert memory.core.take_recalls() == {first: 2}
    assert not memory.core.take_recalls()


@pytest.mark.parametrize(
    "options",
    [
        {"query": " "},
        {"query": "a" * 10_001},
        {"top_k": 0},
        {"top_k": 1_001},
        {"tag_match_mode": "most"},
        {"start": "soon"},
        {"start": "2024-02-01", "end": "2024-01-01"},
        {"timeframe": "whenever"},
    ],
)
def test_a_bad_search_is_refused(archive, options):
    with pytest.raises(InputError):
        archive.search(**{"query": "anything", **options})


def test_a_long_answer_is_not_held_back_when_the_query_asks_for_it(archive):
    steps = " ".join(f"Then add the {food} and stir it in well." for food in ["rice", "stock", "peas", "butter"] * 5)
    turns = [text for number in range(12) for text in (f"What about plan {number}?", f"Plan {number} is fine.")]
    turns += ["How do I cook risotto?", f"For risotto, soften an onion. {steps}"]
    archive.insert_many(
        {"text": text, "author": ["user", "assistant"][number % 2], "conversation": "c1"}
        for number, text in enumerate(turns)
    )
    answers = [
        next(hit for hit in archive.search(query, 2) if hit.author == "assistant")
        for query in ("Which risotto did I ask about?", "Which risotto recipe did you give me?")
    ]
    assert answers[0].signals["long_turn"] < 0 and "long_turn" not in answers[1].signals
