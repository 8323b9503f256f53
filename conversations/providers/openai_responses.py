"""OpenAI's Responses API, in which calls, results and reasoning are items of their own, with no role."""

from collections.abc import Sequence
from itertools import pairwise

from memshelf.conversations.log.message import Json, Part
from memshelf.conversations.providers.provider import Provider, call_part, parts_of, result_part


class OpenAiResponses(Provider):
    name = "openai-responses"
    part_types = ("input_text", "output_text", "input_image", "input_file")
    splits_replies = True

    def bodies_in(self, reply: Json) -> list[Json] | None:
        return list(reply["output"]) if reply.get("object") == "response" else None

    def recognizes(self, body: Json) -> bool:
        return "type" in body or any(part["type"] in self.part_types for part in parts_of(body))

    def read_whole(self, body: Json) -> tuple[str, Part] | None:
        if "role" in body:
            return None
        if "call_id" not in body:  # reasoning, or the work of one of OpenAI's own tools, which needs no result
            return "assistant", Part("thinking", raw=body)
        if body["type"].endswith("_output"):
            return "tool", result_part(body["call_id"], body.get("output"))
        name = body.get("name") or body["type"]  # a built-in tool, such as the computer, has only a type
        return "assistant", call_part(body["call_id"], name, body.get("arguments", body.get("input")))

    def message(self, role: str, content: str | list[Json], calls: Sequence[Part]) -> list[Json]:
        items: list[Json] = [{"role": role, "content": content}] if content else []
        return items + [
            {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.text} for call in calls
        ]

    def result(self, call_id: str, content: str | list[Json], *, is_error: bool = False) -> Json:
        return {"type": "function_call_output", "call_id": call_id, "output": content}  # no flag for an error

    def text_part(self, text: str, role: str) -> Json:
        # The type must agree with who speaks.
        return {"type": "output_text" if role == "assistant" else "input_text", "text": text}

    def request(self, system: str, bodies: Sequence[Json]) -> Json:
        # A reply that ran out of tokens may end with its reasoning, which is refused without an item to lead to.
        pairs = pairwise([*bodies, {"role": "user"}])
        items = [item for item, after in pairs if item.get("type") != "reasoning" or after.get("role") != "user"]
        return {"instructions": system, "input": items}
