"""The questions of InfiAgent-DABench, and how its authors grade an answer."""

import json
import random
import re
from dataclasses import dataclass
from pathlib import Path

SPLITS = {"held-out": 2, "tuning": 0}
"""What is left of an id when it is divided by 4. The odd ids are kept for later, and unread."""

_ANSWER = re.compile(r"@(\w+)\[(.*?)\]")
_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Question:
    id: int
    prompt: str
    table: Path
    labels: dict[str, str]

    def fault_in(self, answer):
        """The kind of mistake, or nothing if every part is right."""
        given = dict(_ANSWER.findall(answer))
        if not self.labels.keys() <= given.keys():
            return "no answer in the format"
        if not all(_is_equal(given[name], label) for name, label in self.labels.items()):
            return "wrong value"
        return ""


def read_questions(folder, split, seed):
    """In an order that the seed fixes, so that any first part of them is a fair sample."""
    labels = _records(folder / "da-dev-labels.jsonl", split)
    questions = [
        Question(
            number,
            f"{each['question']}\n\n{each['constraints']}\n\nAnswer as: {each['format']}",
            folder / "da-dev-tables" / each["file_name"],
            dict(labels[number]["common_answers"]),
        )
        for number, each in sorted(_records(folder / "da-dev-questions.jsonl", split).items())
    ]
    random.Random(seed).shuffle(questions)
    return questions


def _records(path, split):
    records = map(json.loads, path.read_bytes().splitlines())
    return {each["id"]: each for each in records if each["id"] % 4 == SPLITS[split]}


def _is_equal(given, label):
    try:
        return given == label or abs(float(given) - float(label)) < _TOLERANCE
    except ValueError:
        return False
