"""The settings, environment variables and kernelspec of 0.1.0."""

import json
import sys

import pytest
from jupyter_client.kernelspec import KernelSpecManager

from tests.store.support import ask, say, set_env

# Each has its default, and another value that it took.
SETTINGS = {
    "allowed_endpoints": (None, ["local"]),
    "ask": (False, True),
    "context": ("schema", "full"),
    "context_window": (None, 256),
    "grace": (30.0, 0.0),
    "local_gpu": (False, True),
    "local_idle_seconds": (600.0, 0.1),
    "local_threads": (None, 1),
    "max_agent_depth": (2, 0),
    "max_cost": (None, 0.5),
    "max_edit_bytes": (52_428_800, 1),
    "max_find_paths": (1_000, 1),
    "max_grep_line_chars": (500, 1),
    "max_grep_matches": (100, 1),
    "max_image_bytes": (3_145_728, 1),
    "max_log_bytes": (16_777_216, 1),
    "max_log_tail_bytes": (1_048_576, 1),
    "max_ls_entries": (500, 1),
    "max_parallel_agents": (4, 1),
    "max_requests": (50, 1),
    "max_result_bytes": (51_200, 1),
    "max_result_lines": (2_000, 1),
    "max_retries": (4, 0),
    "max_seconds": (None, 0.5),
    "max_tokens": (None, 1),
    "max_walk_entries": (1_000_000, 1),
    "mcp_servers": ({}, {"files": {"command": "true", "args": [], "env": {}}}),
    "model": (None, "openai-chat:other"),
    "model_settings": ({}, {"temperature": 0}),
    "read_only": (False, True),
    "save_conversations": (True, False),
    "stall_timeout": (300.0, 0.01),
    "tools": (None, ["ls"]),
    "undo_variables": (True, False),
}
# Each has the variables of its address and its key. The Hub's are in tests/models/local.
PROVIDERS = {
    "anthropic": ("ANTHROPIC_BASE_URL", "", "ANTHROPIC_API_KEY"),
    "azure": ("AZURE_OPENAI_ENDPOINT", "", "AZURE_OPENAI_API_KEY"),
    "ollama": ("OLLAMA_BASE_URL", "/v1", None),
    "openai": ("OPENAI_BASE_URL", "/v1", "OPENAI_API_KEY"),
    "openai-chat": ("OPENAI_BASE_URL", "/v1", "OPENAI_API_KEY"),
}
IN_COMMANDS = {
    "CLICOLOR_FORCE": "unset",
    "EDITOR": "false",
    "FORCE_COLOR": "unset",
    "GIT_EDITOR": "true",
    "GIT_PAGER": "cat",
    "GIT_TERMINAL_PROMPT": "0",
    "MPLBACKEND": "unset",
    "PAGER": "cat",
    "PYTHONUNBUFFERED": "1",
    "VISUAL": "false",
}
ARGUMENTS = ["-m", "ipykernel_launcher", "-f", "{connection_file}", "--ext=truffle_magic"]


def settings(kernel):
    read = "get_ipython().run_line_magic('config', 'Truffle.' + name)"
    return kernel.value(f"{{name: {read} for name in {list(SETTINGS)}}}")


def test_settings_have_their_defaults(kernel):
    assert settings(kernel) == {name: default for name, (default, _) in SETTINGS.items()}


def test_settings_are_set_by_the_magic(kernel):
    others = {name: other for name, (_, other) in SETTINGS.items()}
    cell = kernel.run("\n".join(f"%config Truffle.{k} = {v!r}" for k, v in others.items()))
    assert (cell.status, cell.text) == ("ok", "")
    assert settings(kernel) == others


def test_settings_are_read_from_a_profile_by_a_kernel_that_loads_the_extension(
    start_kernel, tmp_path
):
    others = {name: other for name, (_, other) in SETTINGS.items()}
    (profile := tmp_path / "ipython/profile_default").mkdir(parents=True)
    lines = [f"c.Truffle.{name} = {value!r}" for name, value in others.items()]
    (profile / "ipython_config.py").write_text("\n".join(lines))
    kernel = start_kernel(env={"IPYTHONDIR": profile.parent}, load=False, args=ARGUMENTS[-1:])
    assert settings(kernel) == others


@pytest.mark.parametrize("provider", PROVIDERS)
def test_variables_choose_the_model_its_address_and_its_key(kernel, model, provider):
    address, path, key = PROVIDERS[provider]
    variables = {"TRUFFLE_MODEL": f"{provider}:chosen", address: model.url + path}
    variables |= {"OPENAI_API_VERSION": "2024-10-21"} | ({key: "the-chosen-key"} if key else {})
    for name, value in variables.items():
        set_env(kernel, name, value)
    say(kernel, model, "Go")
    (request,) = model.requests
    assert request.body["model"] == "chosen"
    assert ("the-chosen-key" in str(request.headers)) == bool(key)


def test_variable_overrides_the_mode_of_a_recording(kernel, model):
    set_env(kernel, "TRUFFLE_RECORDING", "record")
    kernel.run("%truffle replay turns.jsonl")
    say(kernel, model, "Go", "Recorded.")
    set_env(kernel, "TRUFFLE_RECORDING", "replay")
    kernel.run("%truffle record turns.jsonl")
    assert "Recorded." in ask(kernel, "Go").text
    assert len(model.requests) == 1


def test_commands_get_their_variables(kernel, tmp_path):
    for name in IN_COMMANDS:
        set_env(kernel, name, "module://matplotlib_inline.backend_inline")
    (tmp_path / "startup").write_text("own=sourced")
    set_env(kernel, "BASH_ENV", tmp_path / "startup")
    words = " ".join(f"${{{name}-unset}}" for name in IN_COMMANDS)
    assert kernel.run(f"%%shell\necho {words} $own").text.split() == [
        *IN_COMMANDS.values(),
        "sourced",
    ]


def test_kernelspec_comes_with_the_package():
    spec = KernelSpecManager().get_kernel_spec("truffle")
    assert (spec.display_name, spec.language) == ("Python 3 (Truffle)", "python")
    assert spec.argv == ["python", *ARGUMENTS]
    assert spec.metadata["debugger"]


def test_kernelspec_is_registered_for_this_interpreter(kernel, tmp_path):
    set_env(kernel, "JUPYTER_DATA_DIR", tmp_path)
    assert kernel.run("%truffle install-kernel").status == "ok"
    spec = json.loads((tmp_path / "kernels/truffle/kernel.json").read_text())
    assert spec["display_name"] == "Python 3 (Truffle)"
    assert (spec["argv"][0], spec["argv"][-len(ARGUMENTS) :]) == (sys.executable, ARGUMENTS)
