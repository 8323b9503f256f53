"""An LLM is any function from a prompt to its answer. This is the one way in which it is asked."""

import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future

from memshelf.base.background import logger
from memshelf.base.errors import MemshelfError

Llm = Callable[[str], str | Awaitable[str]]


def ask_llm(llm: Llm, prompt: str, timeout: float) -> str | None:
    """The LLM's answer, or None if it fails or is late. A daemon thread asks, so one that hangs stops nothing."""
    if timeout <= 0:
        return None
    answer: Future[str] = Future()

    def ask() -> None:
        try:
            given = llm(prompt)
            answer.set_result(_awaited(given) if isinstance(given, Awaitable) else given)
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=ask, name="memshelf-llm", daemon=True).start()
    try:
        return answer.result(timeout)
    except Exception as error:
        # Another library's message may quote a key or the prompt.
        cause = str(error) if isinstance(error, MemshelfError) else f"It failed with {type(error).__name__}."
        logger.warning("Going on without the LLM. %s", cause)
        return None


def _awaited(answer: Awaitable[str]) -> str:
    import asyncio

    return asyncio.run(asyncio.wait_for(answer, None))
