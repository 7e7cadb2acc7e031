"""Seeded random conversations. Each text has a unique word, which shows where a chat template put it."""

import itertools
import random

FRAGMENTS = [
    "the order",
    "café",
    "中文",
    '"quoted"',
    "it's",
    "a\nb",
    "\n\n",
    "1.50",
    "{x}",
    "<b>",
    "\\n",
    "😀",
    ".",
]
PROPERTIES = {
    "city": {"type": "string", "description": 'A "city" name', "enum": ["Brest", "Köln"]},
    "days": {"type": "integer", "description": "How many days"},
    "tags": {"type": "array", "description": "Labels", "items": {"type": "string"}},
    "exact": {"type": "boolean", "description": "No estimates", "default": False},
    "area": {"type": "object", "description": "A region", "properties": {"lat": {"type": "number"}}},
}
TOOL_SHAPES = ["tools", "last-call", "parallel-calls", "reasoning-and-call", "text-and-call", "no-tool-list"]
SHAPES = ["plain", "system", "turns", "reasoning", "inline-reasoning", *TOOL_SHAPES]


class ConversationGenerator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.counter = itertools.count(100)

    def make_text(self, kind):
        words = [f"{kind}{next(self.counter)}", *self.random.sample(FRAGMENTS, 2), "end"]
        return (
            self.random.choice(["", "", "", " ", "\n"]) + " ".join(words) + self.random.choice(["", "", "\n"])
        )

    def make_answer(self, shape):
        message = {"role": "assistant", "content": self.make_text("Answer")}
        if shape == "reasoning":
            key = self.random.choice(["reasoning_content", "thinking", "reasoning"])
            message[key] = self.make_text("Reasoning")
        if shape == "inline-reasoning":
            message["content"] = f"<think>\n{self.make_text('Reasoning')}\n</think>\n\n{message['content']}"
        return message

    def make_calls(self, shape):
        arguments = {"days": 2, "tags": ["a", "b"], "area": {"lat": 48.5}, "exact": True}
        calls = [
            {
                "id": f"abcdef{next(self.counter)}",
                "type": "function",
                "function": {
                    "name": "forecast",
                    "arguments": {"city": f"Argument{next(self.counter)}"} | arguments,
                },
            }
            for _ in range(2 if shape == "parallel-calls" else 1)
        ]
        results = [
            {
                "role": "tool",
                "content": self.make_text("Result"),
                "name": "forecast",
                "tool_call_id": call["id"],
            }
            for call in calls
        ]
        message = {"role": "assistant", "content": "", "tool_calls": calls}
        if shape == "text-and-call":
            message["content"] = self.make_text("Answer")
        if shape == "reasoning-and-call":
            message["reasoning_content"] = self.make_text("Reasoning")
        return [message, *results]

    def make_record(self, shape):
        """It has at most three answers, so that `graft check` previews all of its examples."""
        messages, record = [], {}
        if shape == "system" or (shape != "plain" and self.random.random() < 0.3):
            messages.append({"role": "system", "content": self.make_text("System")})
        uses_tools = shape in TOOL_SHAPES
        turn_count = {"plain": 1, "turns": 3}.get(shape, 1 if uses_tools else self.random.randint(1, 2))
        for _ in range(turn_count):
            messages.append({"role": "user", "content": self.make_text("Question")})
            if uses_tools:
                messages += self.make_calls(shape)
            messages.append(self.make_answer(shape))
        if shape == "last-call":
            del messages[-2:]
        if uses_tools and shape != "no-tool-list":
            parameters = {"type": "object", "properties": PROPERTIES, "required": ["city"]}
            function = {
                "name": "forecast",
                "description": f"Offered{next(self.counter)}",
                "parameters": parameters,
            }
            record["tools"] = [{"type": "function", "function": function}]
        return record | {"messages": messages}
