"""What a terminal would show for some output: the last state of each line, and its colours."""

from __future__ import annotations

import re

_RESET = "\x1b[0m"
_MAX_STYLE = 64  # Characters of colour codes remembered for text that never resets them.
_HEIGHT = 200  # Lines that the cursor can go back over. Those above are final.
_MAX_COLUMN = 500  # As far as a cursor move may pad a line.
_MAX_REDRAWN = 1_000  # A longer line is started afresh, which keeps each redraw's cost bounded.

_CONTROLS = r"\x00-\x08\x0b-\x1f\x7f-\x9f"
_COLOUR = re.compile(r"(\x1b\[[0-9;:]*m)")
_NOT_PLAIN = re.compile(rf"[{_CONTROLS}](?<!\x1b)|\x1b(?!\[[0-9;:]*m)")
_TOKEN = re.compile(
    rf"""(?P<text>[^{_CONTROLS}]+)
    | (?P<redraws>(?:\r[^{_CONTROLS}\n]*+)++)
    | (?P<back>\x08+)
    | \x1b\[ (?P<numbers>[0-9;:]*) (?P<action>[A-Za-z])
    | \x1b\[ [0-?]* [ -/]* (?:[@-~]|\Z)             # Any other sequence, or a part of one.
    | \x1b[\]PX^_] [^\x07\x1b\n]* (?:\x07|\x1b\\)?  # A title, link or image.
    | \x1b [ -/]* [0-~]?
    | [{_CONTROLS}]""",
    re.VERBOSE,
)


def resolve(text: str) -> str:
    """Apply carriage returns, backspaces, erasures and cursor moves. Only colour codes remain."""
    text = text.replace("\r\n", "\n")
    return _Screen(text).render() if _NOT_PLAIN.search(text) else text


def compact(text: str) -> str:
    """Like `resolve`, but with codes that restore the cursor, so that more output can follow."""
    screen = _Screen(text)
    below = len(screen.lines) - 1 - screen.row
    cursor = (f"\x1b[{below}A" if below else "") + f"\x1b[{screen.column + 1}G"
    return screen.render(keep_blank=True) + cursor + screen.style


def strip_colour(text: str) -> str:
    return _COLOUR.sub("", text)


class _Line:
    """Runs of (style, text)."""

    __slots__ = ("runs", "width")

    def __init__(self, style: str = "", text: str = "") -> None:
        self.runs = [(style, text)] if text else []
        self.width = len(text)

    def write(self, column: int, style: str, text: str) -> None:
        end = column + len(text)
        if column > self.width:
            self.runs.append(("", " " * (column - self.width)))
        if end >= self.width:
            self.cut(column)
            self.runs.append((style, text))
            self.width = end
        else:
            after = self.cut(end)
            self.cut(column)
            self.runs += [(style, text), *after]
            self.width = end + sum(len(part) for _, part in after)

    def cut(self, column: int) -> list[tuple[str, str]]:
        """Remove and return what lies from `column` on."""
        removed = []
        while self.width > column:
            style, text = self.runs.pop()
            self.width -= len(text)
            if (kept := column - self.width) > 0:
                self.runs.append((style, text[:kept]))
                self.width, text = column, text[kept:]
            removed.append((style, text))
        return removed[::-1]

    def render(self) -> str:
        parts, current = [], ""
        for style, text in self.runs:
            if style != current:
                parts.append(_RESET + style if current else style)
                current = style
            parts.append(text)
        return "".join(parts) + (_RESET if current else "")


class _Screen:
    def __init__(self, output: str) -> None:
        self.scrolled: list[str] = []
        self.lines = [_Line()]
        self.row = self.column = 0
        self.style = ""
        for token in _TOKEN.finditer(output):
            match token.lastgroup:
                case "text":
                    self._print(token[0])
                case "redraws":
                    self.column = 0
                    self._redraw(token[0].split("\r"))
                case "back":
                    self.column = max(0, self.column - len(token[0]))
                case "action" if token["action"] == "m":
                    self._colour(token[0], token["numbers"])
                case "action":
                    self._move(token["action"], int(re.split("[;:]", token["numbers"])[0][:6] or 0))

    def render(self, keep_blank: bool = False) -> str:
        end = len(self.lines)
        while not keep_blank and end > self.row + 1 and not self.lines[end - 1].width:
            end -= 1
        return "\n".join([*self.scrolled, *(line.render() for line in self.lines[:end])])

    def _print(self, text: str) -> None:
        if len(text) > 6 * _HEIGHT and text.count("\n") > 6 * _HEIGHT:
            # After the first lines, which may overwrite others, the bulk needs no line objects.
            *first, rest = text.split("\n", 3 * _HEIGHT)
            bulk, *last = rest.rsplit("\n", _HEIGHT)
            self._print("\n".join(first))
            self._scroll(len(self.lines))
            self.scrolled.append(_Line(self.style, bulk).render())
            self.lines, self.row, self.column = [_Line()], 0, 0
            text = "\n".join(last)
        for index, part in enumerate(text.split("\n")):
            if index:
                self.row, self.column = self.row + 1, 0
                if self.row == len(self.lines):
                    self.lines.append(_Line())
                    if self.row > 2 * _HEIGHT:
                        self._scroll(_HEIGHT)
            if part:
                line = self.lines[self.row]
                if line.width > self.column + _MAX_REDRAWN:
                    line.cut(self.column)
                line.write(self.column, self.style, part)
                self.column += len(part)

    def _redraw(self, states: list[str]) -> None:
        shown = ""
        for state in reversed(states):
            if len(state) > len(shown):
                shown += state[len(shown) :]
        self._print(shown)
        self.column = len(states[-1])

    def _scroll(self, count: int) -> None:
        self.scrolled.append("\n".join(line.render() for line in self.lines[:count]))
        del self.lines[:count]
        self.row -= count

    def _colour(self, code: str, numbers: str) -> None:
        first, _, rest = numbers.partition(";")
        if not first.strip("0"):
            self.style = code if rest.strip("0;") else ""
        elif len(code) <= _MAX_STYLE:
            self.style = self.style.replace(code, "") + code
            while len(self.style) > _MAX_STYLE:
                self.style = self.style[self.style.index("m") + 1 :]
        if len(self.style) > _MAX_STYLE:
            self.style = ""

    def _move(self, action: str, number: int) -> None:
        steps, line = max(number, 1), self.lines[self.row]
        if action in "ABEF":
            row = self.row + (-steps if action in "AF" else steps)
            self.row = max(0, min(row, len(self.lines) - 1))
            self.column = min(self.column, _MAX_COLUMN) if action in "AB" else 0
        elif action in "CG":
            column = self.column + steps if action == "C" else steps - 1
            self.column = min(column, max(_MAX_COLUMN, line.width))
        elif action == "D":
            self.column = max(0, self.column - steps)
        elif action in "JK" and number == 0:
            line.cut(self.column)
            if action == "J":
                del self.lines[self.row + 1 :]
        elif action == "K":
            self.column = min(self.column, _MAX_COLUMN)
            if number == 2 or line.width > _MAX_REDRAWN:
                line.cut(0)
            else:
                line.write(0, "", " " * min(self.column + 1, line.width))
