"""OpenAI's Chat Completions API, which most other servers speak too."""

from collections.abc import Sequence

from memshelf.conversations.log.message import Json, Part
from memshelf.conversations.providers.provider import Provider, call_part, parts_of, result_part


class OpenAiChat(Provider):
    name = "openai"
    part_types = ("image_url",)

    def bodies_in(self, reply: Json) -> list[Json] | None:
        return [reply["choices"][0]["message"]] if "choices" in reply else None

    def recognizes(self, body: Json) -> bool:
        return True  # a role with some content is valid here, so this form is asked last

    def split(self, body: Json) -> list[Json]:
        # Some servers reply with an empty list of calls, which OpenAI refuses in a request.
        return [{key: value for key, value in body.items() if value or key != "tool_calls"}]

    def read_whole(self, body: Json) -> tuple[str, Part] | None:
        if body.get("role") != "tool":
            return None
        return "tool", result_part(body["tool_call_id"], body.get("content"))

    def read_calls(self, body: Json) -> list[Part]:
        calls = []
        for call in body.get("tool_calls") or ():
            tool = call.get("function") or call["custom"]  # a custom tool takes free text as its "input"
            calls.append(call_part(call["id"], tool["name"], tool.get("arguments", tool.get("input"))))
        return calls

    def message(self, role: str, content: str | list[Json], calls: Sequence[Part]) -> list[Json]:
        if not calls:
            return [{"role": role, "content": content}] if content else []
        listed = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.text}}
            for call in calls
        ]
        return [{"role": role, "content": content or None, "tool_calls": listed}]

    def result(self, call_id: str, content: str | list[Json], *, is_error: bool = False) -> Json:
        return {"role": "tool", "tool_call_id": call_id, "content": content}  # there is no flag for an error

    def joined(self, bodies: Sequence[Json]) -> list[Json]:
        """Only results may follow a message that has calls, so the rest of that reply joins it."""
        result: list[Json] = []
        for body in bodies:
            last = result[-1] if result else {}
            if "tool_calls" in last and last["role"] == body["role"]:
                content, calls = parts_of(last) + parts_of(body), last["tool_calls"] + body.get("tool_calls", [])
                result[-1] = last | {"content": content or None, "tool_calls": calls}
            else:
                result.append(body)
        return result

    def request(self, system: str, bodies: Sequence[Json]) -> Json:
        return {"messages": [{"role": "system", "content": system}, *self.joined(bodies)]}
