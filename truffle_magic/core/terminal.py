"""What a terminal would show for some output: the last state of each line, and its colours."""

import re

ROWS, COLUMNS = 24, 100
ALTERNATE_SCREEN = "\x1b[?1049h"
_RESET = "\x1b[0m"
_MAX_STYLE = 64  # Characters of colour codes remembered for text that never resets them.
_HEIGHT = 200  # Lines that the cursor can go back over. Those above are final.
_MAX_COLUMN = 500  # As far as a cursor move may pad a line.
_MAX_REDRAWN = 1_000  # A longer line is started afresh, which keeps each redraw's cost bounded.
_LINE_DRAWING = str.maketrans("`afgjklmnqtuvwxyz{|}~", "◆▒°±┘┐┌└┼─├┤┴┬│≤≥π≠£·")

_CONTROLS = r"\x00-\x08\x0b-\x1f\x7f-\x9f"
_COLOUR = re.compile(r"(\x1b\[[0-9;:]*m)")
_NOT_PLAIN = re.compile(rf"[{_CONTROLS}](?<!\x1b)|\x1b(?!\[[0-9;:]*m)")
_TOKEN = re.compile(
    rf"""(?P<text>[^{_CONTROLS}]+)
    | (?P<redraws>(?:\r[^{_CONTROLS}\n]*+)++)
    | (?P<back>\x08+)
    | \x1b\[ (?P<numbers>[0-9;:]*) (?P<action>[@A-Za-z])
    | \x1b\[\? (?:1049|1047|47) (?P<alternate>[hl])
    | \x1b\( (?P<charset>[0-~])
    | \x1b (?P<short>[78M])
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
    return _Screen(text).replay()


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
    """Lines without end, of which absolute moves reach the last `ROWS`."""

    def __init__(self, output: str) -> None:
        self.scrolled: list[str] = []
        self.style = ""
        self.draws_lines = False
        self._start_page(alternate=False)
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
                    first, second, *_ = *re.split("[;:]", token["numbers"]), ""
                    self._act(token["action"], int(first[:6] or 0), int(second[:6] or 0))
                case "short":
                    self._act({"7": "s", "8": "u", "M": "up"}[token[0][1]], 0, 0)
                case "charset":
                    self.draws_lines = token["charset"] == "0"
                case "alternate" if self.alternate != (token["alternate"] == "h"):
                    # A terminal would drop the last frame, which is what the user came for.
                    if used := self._used():
                        self._scroll(used)
                    self._start_page(alternate=not self.alternate)

    def render(self) -> str:
        end = self.row
        if self.addressed:  # The cursor may be parked far below the text.
            self._address()
            end = min(self.row, self._used())
        lines = self.lines[: max(end + 1, self._used())]
        return "\n".join([*self.scrolled, *(line.render() for line in lines)])

    def replay(self) -> str:
        if self.addressed:
            self._address()
            saved, cursor = (f"\x1b[{r + 1};{c + 1}H" for r, c in (self.saved, self._at))
            cursor = f"\x1b[{self.top + 1};{self.bottom + 1}r{saved}\x1b7{cursor}"
        else:
            below = len(self.lines) - 1 - self.row
            cursor = (f"\x1b[{below}A" if below else "") + f"\x1b[{self.column + 1}G"
        page = ALTERNATE_SCREEN * self.alternate + "\n".join(line.render() for line in self.lines)
        charset = "\x1b(0" if self.draws_lines else ""
        return "\n".join([*self.scrolled, page]) + cursor + self.style + charset

    @property
    def _at(self) -> tuple[int, int]:
        return self.row, self.column

    def _start_page(self, *, alternate: bool) -> None:
        self.lines = [_Line() for _ in range(ROWS if alternate else 1)]
        self.alternate = self.addressed = alternate
        self.row, self.column = self.saved = 0, 0
        self.top, self.bottom = 0, ROWS - 1  # The rows that scroll.

    def _used(self) -> int:
        """The number of lines, up to the last that is not blank."""
        return max((row + 1 for row, line in enumerate(self.lines) if line.width), default=0)

    def _address(self) -> None:
        """Make `lines` the rows of the screen."""
        self.addressed = True
        if len(self.lines) > ROWS:
            self._scroll(len(self.lines) - ROWS)
        self.lines += [_Line() for _ in range(ROWS - len(self.lines))]
        self.row = max(0, self.row)

    def _print(self, text: str) -> None:
        text = text.translate(_LINE_DRAWING) if self.draws_lines else text
        if self.alternate or self.bottom - self.top < ROWS - 1:
            self._print_within_the_screen(text)
            return
        if len(text) > 6 * _HEIGHT and text.count("\n") > 6 * _HEIGHT:
            # After the first lines, which may overwrite others, the bulk needs no line objects.
            *first, rest = text.split("\n", 3 * _HEIGHT)
            bulk, *last = rest.rsplit("\n", _HEIGHT)
            self._print("\n".join(first))
            self._scroll(len(self.lines))
            self.scrolled.append(_Line(self.style, bulk).render())
            self._start_page(alternate=False)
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

    def _print_within_the_screen(self, text: str) -> None:
        for index, part in enumerate(text.expandtabs().split("\n")):
            if index:
                self._feed()
            done = 0
            while done < len(part):
                if self.alternate and self.column >= COLUMNS:  # Curses counts on the wrap.
                    self._feed()
                piece = part[done : done + COLUMNS - self.column] if self.alternate else part
                self.lines[self.row].write(self.column, self.style, piece)
                self.column, done = self.column + len(piece), done + len(piece)

    def _feed(self) -> None:
        self.column = 0
        if self.row != self.bottom:
            self.row = min(self.row + 1, ROWS - 1)
            return
        if not (self.alternate or self.top):
            self.scrolled.append(self.lines[0].render())
        self._shift(self.top, 1)

    def _shift(self, first: int, up: int) -> None:
        """Scroll the rows from `first` to the bottom of the region."""
        rows = self.lines[first : self.bottom + 1]
        blank = [_Line() for _ in rows[: abs(up)]]
        self.lines[first : self.bottom + 1] = rows[up:] + blank if up > 0 else blank + rows[:up]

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

    def _act(self, action: str, number: int, second: int) -> None:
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
                if self.addressed:
                    self._address()
        elif action == "K":
            self.column = min(self.column, _MAX_COLUMN)
            if number == 2 or line.width > _MAX_REDRAWN:
                line.cut(0)
            else:
                line.write(0, "", " " * min(self.column + 1, line.width))
        elif action in "@PXb" and line.width <= _MAX_REDRAWN:
            self._edit(line, action, min(steps, COLUMNS))
        elif action in "HfdrsuLMST" or action == "up" or (action == "J" and number < 3):
            self._address()
            self._act_on_screen(action, number, second)

    def _edit(self, line: _Line, action: str, count: int) -> None:
        """Repeat the last character, or insert, delete or erase some at the cursor."""
        if action == "b":
            self._print("".join(text for _, text in line.runs)[: self.column][-1:] * count)
            return
        after = line.cut(self.column if action == "@" else self.column + count)
        line.cut(self.column)
        column = self.column if action == "P" else self.column + count
        for style, text in after:
            line.write(column, style, text)
            column += len(text)
        if self.alternate:
            line.cut(COLUMNS)

    def _act_on_screen(self, action: str, number: int, second: int) -> None:
        row, steps = min(max(number, 1), ROWS) - 1, max(number, 1)
        match action:
            case "H" | "f":
                self.row, self.column = row, min(max(second, 1), _MAX_COLUMN) - 1
            case "d":
                self.row, self.column = row, min(self.column, _MAX_COLUMN)
            case "s":
                self.saved = self.row, min(self.column, _MAX_COLUMN)
            case "u":
                self.row, self.column = self.saved
            case "r":
                self.top, self.bottom = row, max(row, min(second or ROWS, ROWS) - 1)
                self.row = self.column = 0
            case "L" | "M":
                self._shift(self.row, steps if action == "M" else -steps)
            case "S" | "T":
                self._shift(self.top, steps if action == "S" else -steps)
            case "up" if self.row == self.top:
                self._shift(self.top, -1)
            case "up":
                self.row = max(0, self.row - 1)
            case "J":
                for line in self.lines[: self.row if number == 1 else ROWS]:
                    line.cut(0)
                self._act("K", number, 0)
