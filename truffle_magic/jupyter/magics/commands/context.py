"""``%truffle context``."""

from truffle_magic.jupyter.session import Session


def context(session: Session) -> str:
    level = session.settings.context
    if level == "none":
        return "Nothing: Truffle.context is 'none'."
    return session.context.preview(level) or "Nothing: the notebook has not changed."
