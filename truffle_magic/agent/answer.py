"""An answer of a given type, which the model hands over by calling a tool."""

import re
from contextlib import suppress
from dataclasses import is_dataclass
from typing import Any

import pydantic

from truffle_magic.agent.schema import validate
from truffle_magic.core.errors import TruffleError
from truffle_magic.core.text import one_line
from truffle_magic.core.tool import Tool
from truffle_magic.core.traits import READS
from truffle_magic.models.schemas import rooted

_REMINDERS = 2
_FENCE = re.compile(r"```(?:json)?\n(.*?)```", re.DOTALL)


class TypedAnswer:
    instruction = "End by calling final_answer with your answer."

    def __init__(self, kind: object) -> None:
        if not isinstance(kind, type) or not (
            is_dataclass(kind) or issubclass(kind, pydantic.BaseModel)
        ):
            raise TruffleError("--as needs the name of a dataclass or a pydantic model.")
        self.value: Any = None
        self.given = False
        self._name = kind.__name__
        self._reminders = 0

        async def final_answer(**fields: Any) -> str:
            """Give your final answer."""
            if self._wrapper and fields.keys() <= {"answer"}:
                self._accept(validate(self._wrapper.model_validate, fields, "final_answer").answer)
            else:
                self._accept(validate(self._adapter.validate_python, fields, "final_answer"))
            return "Accepted."

        try:
            self._adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(kind)
            schema, self._wrapper = rooted(self._adapter.json_schema()), None
            if schema.get("type") != "object":  # A call's arguments are always an object.
                self._wrapper = pydantic.create_model("Answer", answer=(kind, ...))
                schema = self._wrapper.model_json_schema()
            self.tool = Tool(final_answer, READS, schema)
        except pydantic.PydanticUserError as error:
            cause = one_line(error.message.partition(". ")[0])
            raise TruffleError(
                f"A model cannot fill in {self._name} ({cause}). Use fields that JSON can hold."
            ) from None

    def reminder(self, text: str) -> str | None:
        """What to tell a model that ended with `text`. None once there is an answer."""
        if not self.given:
            fenced = _FENCE.search(text)
            with suppress(pydantic.ValidationError):
                self._accept(self._adapter.validate_json(fenced[1] if fenced else text))
        if self.given:
            return None
        self._reminders += 1
        if self._reminders > _REMINDERS:
            raise TruffleError(f"The model gave no valid {self._name}. Simplify it, or ask again.")
        return self.instruction

    def _accept(self, value: object) -> None:
        self.value, self.given = value, True
