"""How many tokens one reply may take, and how to bring it within them."""

from collections.abc import Callable

from memshelf.blocks.engine.core import Core
from memshelf.blocks.model.block import escape

_FEWEST_TOKENS, _MOST_TOKENS = 250, 10_000
_CHARACTERS_PER_TOKEN = 4  # in English; other text has fewer
_MOST_CHARACTERS_PER_TOKEN = 20  # more than any real text has, so that a huge one is never counted


class Allowance:
    """An eighth of the window, by the memory's own counter."""

    def __init__(self, core: Core) -> None:
        self._meter = core.meter
        self.tokens = min(max(core.view.definitions.context_window // 8, _FEWEST_TOKENS), _MOST_TOKENS)
        self.characters = self.tokens * _CHARACTERS_PER_TOKEN  # a first guess at what fits

    def fits(self, reply: str) -> bool:
        return self._size(reply) <= self.tokens

    def largest(self, reply_with: Callable[[int], str], most: int) -> int:
        """How many hits, lines or characters fit, up to `most`. It is at least one, so that paging moves on."""
        amount = max(most, 1)
        while amount > 1 and (size := self._size(reply_with(amount))) > self.tokens:
            # Aim a little short, since a host's counter may be slow and the parts are not all of one size.
            amount = max(int(amount * 0.97 * self.tokens / size), 1)
        return amount

    def enforce(self, reply: str) -> str:
        """The reply, escaped. One that is too long loses its end, and says so."""

        def cut_to(length: int) -> str:
            return f"{reply[:length]}\n[Cut to fit: {len(reply) - length:,} more characters]"

        if self.fits(reply):
            return escape(reply)
        return escape(cut_to(self.largest(cut_to, min(len(reply) - 1, self.characters))))

    def _size(self, reply: str) -> int:
        """The reply's tokens once it is escaped, or an estimate that is on the same side of the allowance."""
        if len(reply) > self.tokens * _MOST_CHARACTERS_PER_TOKEN:
            return len(reply) // _CHARACTERS_PER_TOKEN
        reply = escape(reply)
        # Our own counter finds no more tokens than bytes, so most replies never load its vocabulary.
        if self._meter.is_ours and (size := len(reply.encode())) <= self.tokens:
            return size
        return self._meter.count(reply)
