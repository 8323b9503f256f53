"""The `llm` setting: any OpenAI-compatible endpoint, as a function from a prompt to its answer."""

import os
from dataclasses import dataclass

from memshelf.base.errors import ConfigError, ModelError, needs_extra
from memshelf.blocks.definitions.settings import LlmSettings

_NO_KEY = "none"  # the client insists on one, and a local server ignores it


@dataclass(frozen=True)
class EndpointLlm:
    """The key is read from the environment for each call, and kept nowhere."""

    settings: LlmSettings
    timeout: float

    def __call__(self, prompt: str) -> str:
        with needs_extra("openai"):
            import openai

        model, url = self.settings.model, self.settings.base_url
        try:
            with openai.OpenAI(api_key=self._key(), base_url=url, timeout=self.timeout, max_retries=0) as client:
                reply = client.chat.completions.create(model=model, messages=[{"role": "user", "content": prompt}])
        except openai.OpenAIError as error:
            # Not the server's own words, which may quote the key.
            status = f" ({error.status_code})" if isinstance(error, openai.APIStatusError) else ""
            raise ModelError(
                f"The LLM {model!r} failed with {type(error).__name__}{status}. Check the `llm` setting and its key."
            ) from None
        return reply.choices[0].message.content or ""

    def _key(self) -> str:
        # OpenAI's key must not go to another server unless the user says so.
        name = self.settings.api_key_env or (None if self.settings.base_url else "OPENAI_API_KEY")
        if name is None:
            return _NO_KEY
        if key := os.environ.get(name, "").strip():
            return key
        raise ConfigError(f"The LLM needs a key, but the environment variable {name} is not set.")
