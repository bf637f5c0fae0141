"""The one table of what is peculiar to each server. To support another, add a row."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Lookup:
    """A GET that tells a model's context window."""

    path: str
    """Relative to the API's address, which mostly ends in /v1."""
    fields: tuple[str, ...]
    """Where the figure may be, with a dot between levels."""
    listed_under: str = ""
    """The key of the list that holds the model's entry, if the answer is about several."""
    key_header: str = ""
    """Where the key goes, if not where it does for a prompt."""


@dataclass(frozen=True)
class Default:
    """Settings for the models of one of pydantic-ai's classes whose profile has a certain flag."""

    model_class: str
    if_profile: str
    settings: Mapping[str, object]


@dataclass(frozen=True, kw_only=True)
class Server:
    name: str

    # How it is recognised.
    kinds: tuple[str, ...] = ()
    """What comes before the colon in a model's name."""
    domains: tuple[str, ...] = ()
    owner: str = ""
    """The ``owned_by`` in its list of models."""

    # How it is reached.
    extra: str = ""
    key_variable: str | None = None
    """pydantic-ai declares one only where a key is all that the provider needs."""
    address_variable: str = ""
    default_address: str = ""
    client_hook: str = ""
    """As ``module:function``. It is given the SDK's client, where settings do not reach."""
    better_kind: str = ""
    """The provider that takes the place of ``openai-chat`` at one of its domains."""
    profile: Mapping[str, Any] = field(default_factory=dict)
    """What pydantic-ai assumes wrongly of it under ``openai-chat``."""

    # Its window.
    window: Lookup | None = None
    loads_at: str = ""
    """A POST here loads the model, and only a loaded model has a window."""
    drops_overflow: bool = False
    """It cuts a request that is too long, and does not say so."""
    to_raise_window: str = ""

    # Its replies.
    hides_a_cut: bool = False
    """pydantic-ai takes a stream that just ends as whole, as it does for all Chat Completions."""

    # Its words, as patterns. A gateway passes them on, so they count from any server.
    own_call_ids: str = ""
    """Ids that break OpenAI's rules, and that the model needs to get back."""
    overflow: str = ""
    too_many_images: str = ""
    """Its group, if it has one, is the number that the server takes."""
    most_images: int | None = None
    bad_key: str = ""
    no_tools: str = ""
    roles_must_alternate: str = ""
    wait: str = ""
    """Its group is the time to wait, such as ``1m30s``, where no header says so."""
    against_policy: str = ""
    """It objects to what the conversation says, and would do so again."""
    stale_thinking: str = ""
    """It takes thinking back only after the very messages that led to it."""
    ways_out: Mapping[str, str] = field(default_factory=dict)
    if_not_found: str = ""


LISTING = Lookup(
    "models", ("max_model_len", "context_length", "context_window", "max_input_tokens"), "data"
)
# Many chat templates take one system message, at the very start.
_ONE_SYSTEM_MESSAGE = {"openai_chat_supports_multiple_system_messages": False}

COMPATIBLE = Server(
    name="The server",
    kinds=("openai-chat",),
    profile=_ONE_SYSTEM_MESSAGE,
    window=LISTING,
    overflow=r"context[ _](length|size|window)|maximum (prompt|input) length",
    too_many_images=r"too many images",
    no_tools=r"not support tools",
    if_not_found="Most addresses end in /v1.",
)
LOCAL = Server(
    name="llama.cpp",
    kinds=("local",),
    to_raise_window="set a larger context_window",
)
SERVERS = (
    COMPATIBLE,
    LOCAL,
    Server(
        name="OpenAI",
        kinds=("openai",),
        domains=("api.openai.com",),
        wait=r"[Tt]ry again in ((?:[\d.]+ ?(?:ms|h|m|s))+)",
        against_policy=r"violating our usage policy|(bio|cyber)_policy|_policy_violation",
        if_not_found="openai: is the Responses API; most compatible servers need openai-chat:.",
    ),
    Server(
        name="Anthropic",
        kinds=("anthropic",),
        domains=("api.anthropic.com",),
        overflow=r"prompt is too long|request_too_large|exceed context limit",
        too_many_images=r"many-image requests|too much media",
        most_images=20,
        against_policy=r"blocked by content filtering policy",
        # The second is from a gateway that does not know the usual remedy.
        stale_thinking=r"bound to a different conversation|block_binding",
        if_not_found="Anthropic's does not end in /v1.",
    ),
    Server(
        name="Ollama",
        kinds=("ollama",),
        owner="library",
        key_variable="OLLAMA_API_KEY",
        address_variable="OLLAMA_BASE_URL",
        default_address="http://localhost:11434/v1",
        # Not /api/show, whose figure is the window that the model was trained for.
        window=Lookup("../api/ps", ("context_length",), "models"),
        loads_at="../api/generate",
        drops_overflow=True,
        to_raise_window="restart Ollama with OLLAMA_CONTEXT_LENGTH=32768, "
        "or set the context length in its app",
        if_not_found="Ollama's ends in /v1, and ollama list shows its models.",
    ),
    Server(
        name="vLLM",
        kinds=("vllm",),
        owner="vllm",
        key_variable="VLLM_API_KEY",
        window=LISTING,
        to_raise_window="restart vLLM with a larger --max-model-len",
        overflow=r"longer than the maximum model length",
        too_many_images=r"at most (\d+) image",
        roles_must_alternate=r"roles must alternate|Unexpected role 'user' after role 'tool'",
        ways_out={
            "--enable-auto-tool-choice": "Restart vLLM with those flags, "
            "and name the parser that suits the model."
        },
        if_not_found="vLLM's ends in /v1.",
    ),
    Server(
        name="llama.cpp",
        owner="llamacpp",
        # Without autoload=false, a router would load the model just to answer.
        window=Lookup(
            "../props?model={model}&autoload=false", ("default_generation_settings.n_ctx",)
        ),
        to_raise_window="restart llama-server with a larger --ctx-size, or a smaller --parallel",
        ways_out={"requires --jinja": "Restart llama-server with --jinja."},
    ),
    Server(
        name="LM Studio",
        owner="organization_owner",
        window=Lookup("../api/v0/models", ("loaded_context_length",), "data"),
        drops_overflow=True,
        to_raise_window="load the model again, as with lms load --context-length 32768",
    ),
    Server(
        name="OpenRouter",
        kinds=("openrouter",),
        domains=("openrouter.ai",),
        better_kind="openrouter",  # Only that one sends reasoning_details back.
        window=LISTING,
        no_tools=r"No endpoints found that support tool use",
        against_policy=r"flagged_input",
    ),
    Server(
        name="Gemini",
        domains=("generativelanguage.googleapis.com",),
        owner="google",
        profile=_ONE_SYSTEM_MESSAGE,
        window=Lookup("../models/{model}", ("inputTokenLimit",), key_header="x-goog-api-key"),
        overflow=r"exceeds the maximum number of tokens",
        bad_key=r"API key not valid|pass a valid API key|API key expired",  # With a 400.
        wait=r"retryDelay\W+([\d.]+s)",
    ),
    Server(name="Google", kinds=("google", "google-interactions"), extra="google"),
    Server(
        name="Vertex AI", kinds=("google-cloud",), extra="google", key_variable="GOOGLE_API_KEY"
    ),
    Server(
        name="Azure",
        kinds=("azure", "azure-responses"),
        domains=("openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com"),
        key_variable="AZURE_OPENAI_API_KEY",
        wait=r"[Rr]etry after (\d+ s)econd",
        against_policy=r"content management policy",
        if_not_found="Azure takes the name of your deployment, and a valid OPENAI_API_VERSION.",
    ),
    Server(
        name="Bedrock",
        kinds=("bedrock",),
        extra="bedrock",
        key_variable="AWS_BEARER_TOKEN_BEDROCK",
        client_hook="truffle_magic.models.bedrock:take_over",
        hides_a_cut=True,
        overflow=r"Input is too long",
        bad_key=r"Unable to locate credentials",
        no_tools=r"doesn.t support tool use",
        ways_out={
            "must provide a `region_name`": "Set AWS_DEFAULT_REGION, such as us-east-1.",
            "on-demand throughput": "Name an inference profile, which is the model's id "
            "after a prefix such as us. or eu.",
        },
    ),
    Server(
        name="Kimi", own_call_ids=r"functions\.[\w-]+:\d+", overflow="exceeded model token limit"
    ),
    Server(name="LiteLLM", own_call_ids=r"[\w-]+__thought__[!-~]+"),
)
# By pydantic-ai's class, since the API decides and not the server: OpenAI and Azure keep a
# response for 30 days unless told not to. Chat Completions keeps none, and some of the servers
# that speak it refuse the field.
NOT_STORING = {"OpenAIResponsesModel": {"openai_store": False}}
ASKS_FOR_STORING = (
    "openai_store",
    "openai_previous_response_id",
    "openai_conversation_id",
    "openai_background",
)
"""With one of these settings, the user has decided."""
# Current Claude models think unasked, and stream none of it unless told to. They also refuse
# their own thinking once an earlier message has changed, as after undo or compaction.
THINKING = (
    Default(
        "AnthropicModel",
        "thinking_enabled_by_default",
        {"anthropic_thinking_display": "summarized"},
    ),
    Default(
        "BedrockConverseModel",
        "thinking_enabled_by_default",
        {"bedrock_thinking_display": "summarized"},
    ),
    Default(
        "AnthropicModel",
        "anthropic_binds_thinking_blocks",
        {
            "anthropic_thinking": {
                "type": "adaptive",
                "display": "summarized",
                "block_binding": {"prefix_mismatch_behavior": "drop_block"},
            }
        },
    ),
)
DECIDES_ON_THINKING = (
    "thinking_summary",
    "anthropic_thinking",
    "anthropic_thinking_display",
    "bedrock_thinking_display",
)
_UNKNOWN = Server(name="The server")


def of_kind(kind: str) -> Server:
    return next((server for server in SERVERS if kind in server.kinds), _UNKNOWN)


def at(kind: str, host: str) -> Server:
    """Who answers, as far as can be told without asking."""
    for server in SERVERS:
        if any(f".{host}".endswith(f".{domain}") for domain in server.domains):
            return server
    # Anybody may speak these formats.
    return COMPATIBLE if kind in ("openai", "anthropic") else of_kind(kind)


def way_out_of(words: str) -> str:
    ways = (pair for server in SERVERS for pair in server.ways_out.items())
    return next((way for sign, way in ways if sign in words), "")


def any_of(column: str) -> str:
    """One pattern for the words of all the servers."""
    return "|".join(filter(None, (getattr(server, column) for server in SERVERS)))
