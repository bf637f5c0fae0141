"""Tab completion for flags and subcommands."""

import re

from IPython.core.completer import (
    CompletionContext,
    SimpleCompletion,
    SimpleMatcherResult,
    context_matcher,
)

from truffle_magic.jupyter.magics.grammar import agent_flags, shell_flags, subcommands

_OUR_LINE = re.compile(r"\s*(%%agent|%%shell|%truffle)\s+((?:\S+\s+)*)(\S*)")


@context_matcher(identifier="truffle_magic")  # type: ignore[untyped-decorator]
def complete(context: CompletionContext) -> SimpleMatcherResult:
    found = _OUR_LINE.fullmatch(context.text_until_cursor)
    typed = found[3] if found else ""
    words = _words(found[1], found[2].split(), typed) if found else []
    return {
        "completions": [SimpleCompletion(w, type="param") for w in words if w.startswith(typed)],
        "matched_fragment": typed,
        "suppress": any(word.startswith(typed) for word in words),
    }


def _words(magic: str, before: list[str], typed: str) -> list[str]:
    if magic == "%truffle" and not before:
        return list(subcommands())
    if magic == "%truffle" and before in (["attach"], ["stop"], ["wait"]):
        from truffle_magic.jobs import all_jobs

        return [job.name for job in all_jobs()] + ["all"] * (before != ["attach"])
    flags = {"%%agent": agent_flags(), "%%shell": shell_flags()}.get(magic)
    flags = flags or subcommands().get(before[0])
    if flags is None or (before and flags.takes_value.get(before[-1])):
        return []
    return list(flags.takes_value) if typed or magic != "%truffle" else []
