"""Embedding models: the protocol, and the two engines that come with memshelf. Each loads at its first use."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from memshelf.base.errors import ConfigError, ModelError, needs_extra
from memshelf.base.parallel import ProcessLock, run_all

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_ONNX_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_DEFAULT_WINDOW = 256  # word pieces: what the MiniLM family was trained to read


class Embedder(Protocol):
    """What `Memory(embedder=...)` takes. It may be called from several threads."""

    @property
    def name(self) -> str:
        """Recorded in the store. Two embedders with one name must give the same vectors."""

    def embed(self, texts: Sequence[str], *, query: bool = False) -> "ArrayLike":
        """One vector for each text. `query` is true for what is searched for, and false for what is stored."""


@dataclass(frozen=True)
class EmbedderSettings:
    engine: Literal["onnx", "sentence-transformers", "none"] = "onnx"
    model: str | None = None  # a name on the Hugging Face hub, or a folder
    query_prefix: str = ""
    passage_prefix: str = ""


@cache
def get_embedder(settings: EmbedderSettings) -> Embedder | None:
    """The process's one embedder for these settings."""
    if settings.engine == "none":
        return None
    return {"onnx": OnnxModel, "sentence-transformers": SentenceTransformersModel}[settings.engine](settings)


class LocalModel(ABC):
    """An embedder whose tokenizer is at hand, so that long text can be cut to its window exactly."""

    default_model: str
    _loading = ProcessLock()  # one for all models, since their libraries cannot be imported by two threads at once

    def __init__(self, settings: EmbedderSettings) -> None:
        self._settings = settings
        self._model = settings.model or self.default_model
        prefixes = [settings.query_prefix, settings.passage_prefix]
        self.name = f"{settings.engine}:{self._model}{' ' + json.dumps(prefixes) if any(prefixes) else ''}"
        self._tokenizer: Any = None
        self._window = _DEFAULT_WINDOW
        self._loaded = False

    def embed(self, texts: Sequence[str], *, query: bool = False) -> "ArrayLike":
        self._load_once()
        prefix = self._settings.query_prefix if query else self._settings.passage_prefix
        return self._run([prefix + text for text in texts])

    def token_starts(self, text: str) -> list[int]:
        self._load_once()
        return [start for start, _ in self._tokenizer.encode(text, add_special_tokens=False).offsets]

    @cached_property
    def room(self) -> int:
        """How many of a passage's tokens the model reads at once."""
        self._load_once()
        return self._window - len(self._tokenizer.encode(self._settings.passage_prefix))

    def _load_once(self) -> None:
        if self._loaded:
            return
        with self._loading():
            try:
                if not self._loaded:
                    self._load()
                    self._tokenizer.no_truncation()
                    self._tokenizer.no_padding()
                    self._loaded = True
            except Exception as error:  # the hub, the tokenizer and the runtimes share no base class
                advice = (
                    ""
                    if isinstance(error, ConfigError)
                    else " Its first use needs the network, unless `model` in the `embedder` setting is a local folder."
                )
                raise ModelError(
                    f"The embedding model {self._model} cannot be loaded: {str(error).strip():.300}{advice} "
                    "Nothing stored is lost. To search by keyword with no model, set `embedder: none`."
                ) from error

    @abstractmethod
    def _load(self) -> None: ...

    @abstractmethod
    def _run(self, texts: list[str]) -> "ArrayLike": ...


class OnnxModel(LocalModel):
    """A sentence-transformers model with mean pooling, exported to ONNX."""

    default_model = "Xenova/all-MiniLM-L6-v2"

    def _load(self) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read once, at import
        import onnxruntime
        from tokenizers import Tokenizer

        onnxruntime.disable_telemetry_events()
        self._tokenizer = Tokenizer.from_file(self._file("tokenizer.json"))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # texts run side by side instead, which is faster and survives a fork
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(self._file(*_ONNX_FILES), options, ["CPUExecutionProvider"])
        self._inputs = [item.name for item in self._session.get_inputs()]

    def _file(self, *names: str) -> str:
        """The first of these files that the model has. The hub is asked only if none is on this machine."""
        folder = Path(self._model).expanduser()
        if folder.is_dir():
            for name in names:
                if (folder / name).is_file():
                    return str(folder / name)
        else:
            from huggingface_hub import try_to_load_from_cache

            for name in names:
                if isinstance(path := try_to_load_from_cache(self._model, name), str):
                    return path

            from huggingface_hub import hf_hub_download
            from huggingface_hub.errors import RemoteEntryNotFoundError

            for name in names:
                try:
                    return hf_hub_download(self._model, name)
                except RemoteEntryNotFoundError:
                    continue
        raise FileNotFoundError(f"it has no {' or '.join(names)}. Try `engine: sentence-transformers`.")

    def _run(self, texts: list[str]) -> "ArrayLike":
        # One unpadded text at a time: an int8 model's vector would otherwise depend on the rest of its batch.
        if len(texts) < 3:
            return [self._run_one(text) for text in texts]
        return run_all([partial(self._run_one, text) for text in texts], threads=min(os.cpu_count() or 1, 8))

    def _run_one(self, text: str) -> Any:
        import numpy as np

        tokens = self._tokenizer.encode(text).ids
        ids = np.array([tokens[:-1][: self._window - 1] + tokens[-1:]], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return self._session.run(None, {name: inputs[name] for name in self._inputs})[0][0].sum(axis=0)


class SentenceTransformersModel(LocalModel):
    default_model = "sentence-transformers/all-MiniLM-L6-v2"

    def _load(self) -> None:
        with needs_extra("sentence-transformers"):
            from sentence_transformers import SentenceTransformer
        from tokenizers import Tokenizer

        try:
            self._encoder = SentenceTransformer(self._model, local_files_only=True)
        except OSError:
            self._encoder = SentenceTransformer(self._model)
        tokenizer = self._encoder.tokenizer
        # A copy, because the model changes its own tokenizer's truncation as it runs.
        self._tokenizer = Tokenizer.from_str(getattr(tokenizer, "backend_tokenizer", tokenizer).to_str())
        self._window = min(self._encoder.max_seq_length or _DEFAULT_WINDOW, 2 * _DEFAULT_WINDOW)

    def _run(self, texts: list[str]) -> "ArrayLike":
        vectors: ArrayLike = self._encoder.encode(texts, show_progress_bar=False)
        return vectors
