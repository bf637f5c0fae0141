"""The Python names of 0.1.0. Later versions may add to them, but never remove or change one."""

import inspect

import pytest

from tests.support.model import call

NAMES = ["AbortSignal", "Aborted", "Agent", "TruffleError", "tool"]
SIGNATURES = {
    "tool": lambda function=None, /, *, read_only=False: ...,
    "Aborted": lambda reason=None: ...,
    "AbortSignal": lambda: ...,
    "AbortSignal().abort": lambda reason=None: ...,
    "AbortSignal().child": lambda: ...,
    "AbortSignal().on_abort": lambda callback: ...,
    "AbortSignal().raise_if_aborted": lambda: ...,
    "AbortSignal().wait": lambda: ...,
    "Agent": lambda model=None, *, tools=None, instructions="": ...,
    "Agent().reset": lambda: ...,
    "Agent().run": lambda prompt, *, signal=None, on_event=None: ...,
    "Agent().run_sync": lambda prompt, *, signal=None, on_event=None: ...,
}
LIMITS = [
    "grace",
    "max_agent_depth",
    "max_cost",
    "max_edit_bytes",
    "max_find_paths",
    "max_grep_line_chars",
    "max_grep_matches",
    "max_image_bytes",
    "max_log_bytes",
    "max_log_tail_bytes",
    "max_ls_entries",
    "max_parallel_agents",
    "max_requests",
    "max_result_bytes",
    "max_result_lines",
    "max_retries",
    "max_seconds",
    "max_tokens",
    "max_walk_entries",
    "stall_timeout",
]
PARAMETERS = """[
    (p.name, p.kind.name, repr(p.default))
    for p in __import__("inspect").signature({}).parameters.values()
    if p.kind is not p.VAR_KEYWORD
]"""


@pytest.fixture
def kernel(kernel):
    kernel.run_silently("import asyncio, truffle_magic\nfrom truffle_magic import *")
    return kernel


def test_names_are_exported(kernel):
    assert set(NAMES) <= set(kernel.value("truffle_magic.__all__"))
    assert set(NAMES) <= set(kernel.value("dir(truffle_magic)"))
    assert set(NAMES) <= set(kernel.value("list(globals())"))


@pytest.mark.parametrize("name", SIGNATURES)
def test_signature_has_gained_only_optional_parameters(kernel, name):
    parameters = inspect.signature(SIGNATURES[name]).parameters.values()
    released = [(p.name, p.kind.name, repr(p.default)) for p in parameters]
    now = kernel.value(PARAMETERS.format(name))
    by_position = [each for each in released if each[1] != "KEYWORD_ONLY"]
    assert now[: len(by_position)] == by_position
    assert set(released) <= set(now)
    assert repr(inspect.Parameter.empty) not in [default for *_, default in {*now} - {*released}]


def test_agent_takes_each_limit_and_no_misspelt_one(kernel):
    for name in LIMITS:
        kernel.run_silently(f"Agent({name}=7)")
    assert kernel.run("Agent(max_request=7)").error.startswith("TypeError")


def test_agent_obeys_a_limit(kernel, model):
    model.reply(call("ls"))
    error = kernel.run("await Agent(max_requests=1).run('Go')").error
    assert error.startswith("TruffleError: Stopped at the limit max_requests = 1.")


def test_agent_runs_its_tools_remembers_and_resets(kernel, model):
    model.reply(call("double", n=21), call("greet", {"name": "Ada"}))
    model.reply("It is 42.")
    kernel.run_silently(
        "@tool(read_only=True)\n"
        "def double(n: int, signal: AbortSignal): return [2 * n, signal.aborted]\n"
        "async def greet(name: str): return f'hello {name}'\n"
        "agent = Agent('anthropic:mine', tools=['ls', double, greet], instructions='Be brief.')\n"
        "events = []\n"
        "answer = await agent.run('Go', signal=AbortSignal(), on_event=events.append)"
    )
    request = model.requests[1]
    assert (request.body["model"], set(request.tools)) == ("mine", {"ls", "double", "greet"})
    assert "Be brief." in request.system
    assert request.results == ["[42,false]", "hello Ada"]
    assert kernel.value("answer, bool(events)") == ("It is 42.", True)
    assert kernel.value("[message.kind for message in agent.history]") == [
        *["request", "response"] * 2
    ]
    assert kernel.value("double(1, AbortSignal())") == [2, False]
    assert kernel.value("agent.reset(), agent.history") == (None, [])


def test_agent_runs_without_a_loop_and_has_every_tool_but_python(kernel, model):
    model.reply("Done.")
    kernel.run_silently("answer = await asyncio.to_thread(Agent().run_sync, 'Go')")
    assert kernel.value("answer") == "Done."
    tools = {"agent", "bash", "edit", "find", "grep", "ls", "read", "write"}
    assert tools <= set(model.requests[0].tools)
    assert "python" not in model.requests[0].tools


def test_signal_stops_an_agent(kernel, model):
    model.reply(call("give_up"))
    cell = kernel.run(
        "signal = AbortSignal()\n"
        "def give_up(): signal.abort()\n"
        "await Agent(tools=[give_up]).run('Go', signal=signal)"
    )
    assert cell.error == "Aborted: Operation aborted"


def test_signal_aborts_once_and_tells_its_listeners_and_children(kernel):
    kernel.run_silently(
        "signal, heard = AbortSignal(), []\n"
        "signal.raise_if_aborted()\n"
        "signal.on_abort(lambda: heard.append('kept'))\n"
        "signal.on_abort(lambda: heard.append('unhooked'))()\n"
        "signal.child().abort()\n"
        "with signal.child() as left: child = signal.child()\n"
        "before = signal.aborted, signal.reason\n"
        "signal.abort('first'); signal.abort('second')\n"
        "await child.wait()\n"
        "try: signal.raise_if_aborted()\n"
        "except Aborted as error: raised = error.reason, str(error)"
    )
    assert kernel.value("before, heard") == ((False, None), ["kept"])
    assert kernel.value("signal.aborted, signal.reason, child.reason") == (True, "first", "first")
    assert kernel.value("left.aborted, raised") == (False, ("first", "Operation aborted"))


def test_only_an_error_is_caught_as_an_exception(kernel):
    caught = kernel.value("[issubclass(kind, Exception) for kind in (TruffleError, Aborted)]")
    assert caught == [True, False]
