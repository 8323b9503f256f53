import shutil

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from memshelf.archival.embedding.embedders import EmbedderSettings, OnnxModel, get_embedder
from memshelf.archival.embedding.vectors import chunks, unit_vectors
from memshelf.base.errors import ConfigError, ModelError

TORCH = EmbedderSettings("sentence-transformers")


class Letters:
    def __init__(self, name="letters", width=26):
        self.name, self.width = name, width

    def embed(self, texts, *, query=False):
        return [[text.count(chr(ord("a") + letter)) for letter in range(self.width)] for text in texts]


def test_both_engines_give_nearly_the_same_vectors(open_archive):
    sentences = ["The cat sleeps.", "Interest rates rose again in the autumn."]
    onnx, torch = (unit_vectors(get_embedder(settings), sentences) for settings in (EmbedderSettings(), TORCH))
    assert (np.sum(onnx * torch, axis=1) > 0.97).all()
    archive = open_archive(embedder=TORCH)
    long = "Nothing much happened on the farm that day. " * 80 + "She cannot eat peanuts."
    archive.insert_many([*sentences, long])
    assert archive.search("food allergies")[0].text == long


def test_a_vector_does_not_depend_on_its_batch():
    model = get_embedder(EmbedderSettings())
    assert (unit_vectors(model, ["tea"])[0] == unit_vectors(model, ["tea", "a longer text " * 9, "x"])[0]).all()


@pytest.mark.parametrize("text", [" ".join(f"word{number}" for number in range(900)), "会议改到星期四下午" * 90])
def test_chunks_cover_the_text_and_fit_the_window(text):
    model = get_embedder(EmbedderSettings())
    pieces = chunks(model, text)
    assert text.startswith(pieces[0]) and text.endswith(pieces[-1]) and sum(map(len, pieces)) > len(text)
    assert all(len(model.token_starts(piece)) <= model.room for piece in pieces)


def test_a_model_loads_from_a_folder_and_uses_its_prefixes(tmp_path):
    for name, copy in {"tokenizer.json": "tokenizer.json", "onnx/model_quantized.onnx": "model.onnx"}.items():
        shutil.copy(hf_hub_download(OnnxModel.default_model, name), tmp_path / copy)
    local = get_embedder(EmbedderSettings(model=str(tmp_path), query_prefix="query: "))
    assert (unit_vectors(local, ["tea"], query=True) == unit_vectors(local, ["query: tea"])).all()


def test_with_no_model_inserts_are_kept_and_search_names_the_way_out(open_archive, tmp_path):
    archive = open_archive(embedder=EmbedderSettings(model=str(tmp_path)))
    archive.insert("The build uses Make.")
    archive.maintain()
    assert archive.summary().waiting == 1
    with pytest.raises(ModelError, match=r"tokenizer\.json.*embedder: none"):
        archive.search("build")
    assert open_archive(embedder=EmbedderSettings("none")).search("build")
    assert open_archive().search("compiler tooling")


@pytest.mark.parametrize("other", [Letters("another"), Letters("another", 20)])
def test_another_embedder_is_noticed_and_writes_still_succeed(open_archive, other):
    first = open_archive(embedder=Letters())
    first.insert("abc")
    first.maintain()
    second = open_archive(embedder=other)
    with pytest.raises(ConfigError, match="memshelf reindex"):
        second.search("abc")
    second.insert("def")
    with pytest.raises(ConfigError, match="memshelf reindex"):
        second.maintain()
    assert len(first.search("abc")) == 2


def test_keyword_search_works_on_an_embedded_store_and_leaves_new_text_for_its_model(open_archive):
    with_model, without = open_archive(), open_archive(embedder=EmbedderSettings("none"))
    with_model.insert("green tea")
    with_model.maintain()
    without.insert("black tea")
    without.maintain()
    assert len(without.search("tea")) == len(with_model.search("hot drinks")) == 2


def test_an_embedder_that_returns_nonsense_is_named(open_archive):
    archive = open_archive(embedder=Letters(width=0))
    archive.insert("abc")
    with pytest.raises(ModelError, match="letters must return one vector"):
        archive.search("abc")
