"""The ways to a model, and which of them the environment points to. It contacts nothing."""

import os
import re
from dataclasses import dataclass

from truffle_magic.core.errors import advice

_VARIABLES = {
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
    "openai": ("OPENAI_API_KEY",),
    "openai-chat": ("OPENAI_BASE_URL",),
    "google": ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    "openrouter": ("OPENROUTER_API_KEY",),
    "azure": ("AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY"),
    "bedrock": ("AWS_BEARER_TOKEN_BEDROCK",),
    "ollama": ("OLLAMA_BASE_URL", "OLLAMA_HOST", "OLLAMA_API_KEY"),
    "vllm": ("VLLM_BASE_URL",),
    "cerebras": ("CEREBRAS_API_KEY",),
    "deepseek": ("DEEPSEEK_API_KEY",),
    "fireworks": ("FIREWORKS_API_KEY",),
    "groq": ("GROQ_API_KEY",),
    "mistral": ("MISTRAL_API_KEY",),
    "moonshotai": ("MOONSHOTAI_API_KEY",),
    "together": ("TOGETHER_API_KEY",),
    "xai": ("XAI_API_KEY",),
}
_SET_FOR_OTHER_ENDS_TOO = {
    "bedrock": ("AWS_PROFILE", "AWS_ACCESS_KEY_ID", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"),
    "google-cloud": ("GOOGLE_CLOUD_PROJECT", "GOOGLE_APPLICATION_CREDENTIALS"),
}
_PROGRAMS = {"ollama": "ollama", "local": "llama-server"}
PROVIDERS = tuple({**_VARIABLES, **_SET_FOR_OTHER_ENDS_TOO, **_PROGRAMS})
"""The common ones. Any other that pydantic-ai knows works too."""


@dataclass(frozen=True)
class Sign:
    provider: str
    reason: str
    """Names a variable, and never its value."""
    configured: bool
    """False for a mere hint, on which nothing may be contacted."""

    @property
    def name(self) -> str:
        model = {"local": "default", "azure": "DEPLOYMENT"}.get(self.provider, "NAME")
        return f"{self.provider}:{model}"

    def __str__(self) -> str:
        return f"{self.name} ({self.reason})"


def signs() -> list[Sign]:
    """One for each provider that this environment points to."""
    from truffle_magic.process.programs import find_program

    found: dict[str, Sign] = {}
    for table in (_VARIABLES, _SET_FOR_OTHER_ENDS_TOO):
        for kind, names in table.items():
            for name in filter(_is_set, names):
                found.setdefault(kind, Sign(kind, f"{name} is set", table is _VARIABLES))
    for kind, program in _PROGRAMS.items():
        if find_program(program):
            found.setdefault(kind, Sign(kind, f"{program} is installed", False))
    if _is_set("OPENAI_API_BASE"):  # An older name, which OpenAI's library no longer reads.
        reason = "once you copy OPENAI_API_BASE to OPENAI_BASE_URL"
        found.setdefault("openai-chat", Sign("openai-chat", reason, False))
    if "openai-chat" in found:  # The key is then that server's, unless the address is OpenAI's.
        address = os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_BASE", "")
        is_openai = address.startswith("https://api.openai.com/") and "openai" in found
        found.pop("openai-chat" if is_openai else "openai", None)
    return list(found.values())


def ways_in() -> str:
    """A few short lines: what is at hand, and the usual ways unless one of those is ready."""
    found, lines = signs(), []
    if found:
        lines.append(f"Found here: {', '.join(map(str, found))}.")
    if not any(sign.configured for sign in found):
        key = advice(cell="a key from %truffle login", script="a key")
        lines.append(f"With {key}: anthropic:NAME, openai:NAME, google:NAME or openrouter:NAME.")
        lines.append(
            "With none: ollama:NAME, local:FILE.gguf, or openai-chat:NAME at OPENAI_BASE_URL."
        )
    if listing := advice(cell="%truffle models PROVIDER lists the names.", script=""):
        lines.append(listing)
    return "\n".join(lines)


def provider_options(model: object) -> dict[str, str]:
    """The address in ``OLLAMA_HOST``, which pydantic-ai does not read, as Ollama reads it."""
    is_ollama = isinstance(model, str) and model.startswith("ollama:")
    if not is_ollama or _is_set("OLLAMA_BASE_URL") or not _is_set("OLLAMA_HOST"):
        return {}
    scheme, _, rest = os.environ["OLLAMA_HOST"].strip(" \"'").rpartition("://")
    host, slash, path = rest.rstrip("/").partition("/")
    if not host or host.startswith(":"):
        host = f"127.0.0.1{host}"
    if not scheme and not re.search(r":\d+$", host):
        host += ":11434"
    return {"base_url": f"{scheme or 'http'}://{host}{slash}{path}".removesuffix("/v1") + "/v1"}


def _is_set(name: str) -> bool:
    return bool(os.environ.get(name, "").strip())
