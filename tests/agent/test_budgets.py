import pytest

from tests.store.support import RECORD, REPLAY, ask, say, start_afresh
from tests.support.model import call, cut, error, finish, hold

PRICED = "-m openai-chat:gpt-4o"  # $2.50 for a million tokens in.
STEP = call("bash", command="echo step >> steps")


@pytest.mark.parametrize(
    ("flags", "limit", "steps"),
    [
        ("--max-requests 3", "max_requests = 3", 2),
        ("--max-tokens 250000", "max_tokens = 250,000", 1),
        (f"--max-cost 0.6 {PRICED}", "max_cost = 0.6", 1),
    ],
)
def test_limit_counts_sub_agents_is_named_and_replays(kernel, model, tmp_path, flags, limit, steps):
    kernel.run(RECORD)
    for item in (call("agent", task="Work"), STEP, STEP):
        model.reply(item, usage=(100_000, 0))
    cell = ask(kernel, flags=flags)
    assert f"Stopped at the limit {limit}." in cell.error
    assert flags.split()[0] in cell.error
    assert (len(cell.traceback), "[interrupted]" in cell.text) == (1, True)
    assert (tmp_path / "steps").read_text().count("step") == steps
    say(kernel, model, "Carry on")
    start_afresh(kernel, f"%rm steps\n{REPLAY} --strict")
    assert ask(kernel, flags=flags).error == cell.error
    assert (tmp_path / "steps").read_text().count("step") == steps


@pytest.mark.parametrize(
    "item", [call("bash", command="sleep 300"), call("python", code="while True: pass"), hold()]
)
def test_time_limit_ends_whatever_runs_and_replays_without_it(kernel, model, item):
    kernel.run(RECORD)
    model.reply(item)
    cell = ask(kernel, flags="--max-seconds 0.5")
    assert "Stopped at the limit max_seconds = 0.5." in cell.error
    assert kernel.children() == []
    start_afresh(kernel, REPLAY)
    assert ask(kernel).error == cell.error


def test_setting_is_a_limit_for_each_cell_and_a_flag_beats_it(kernel, model):
    kernel.run("%config Truffle.max_requests = 1")
    model.respond = lambda request: [call("ls")]
    assert all("max_requests = 1." in ask(kernel).error for _ in range(2))
    assert "max_requests = 2." in ask(kernel, flags="--max-requests 2").error
    assert len(model.requests) == 4


def test_side_by_side_sub_agents_cannot_overshoot_the_requests(kernel, model):
    model.reply(*(call("agent", task="Work") for _ in range(4)))
    model.respond = lambda request: [call("ls")]
    assert "max_requests = 3." in ask(kernel, flags="--max-requests 3").error
    assert len(model.requests) <= 3


def test_replayed_replies_count_against_no_budget(kernel, model):
    kernel.run(RECORD)
    model.reply(call("ls", path="absent"))
    say(kernel, model, "Go")
    kernel.run("%config Truffle.max_requests = 1\n%config Truffle.max_cost = 0")
    start_afresh(kernel, REPLAY)
    assert ask(kernel).status == "ok"


def test_cost_limit_is_refused_before_any_request_if_the_price_is_unknown(kernel, model):
    assert "max_cost cannot be enforced" in ask(kernel, flags="--max-cost 1").error
    assert model.requests == []


def test_usage_shows_each_cell_and_the_total_and_an_unknown_price_as_unknown(kernel, model):
    for prompt in ("one", "two"):
        model.reply("Done.", usage=(1_000, 0))
        ask(kernel, prompt, PRICED)
    assert kernel.run("%truffle usage").text.splitlines() == [
        "one    1 request · 1,000 tokens in, 0 out · $0.0025",
        "two    1 request · 1,000 tokens in, 0 out · $0.0025",
        "Total  2 requests · 2,000 tokens in, 0 out · $0.0050",
    ]
    say(kernel, model, "three")
    *_, unpriced, total = kernel.run("%truffle usage").text.splitlines()
    assert unpriced.endswith("cost unknown")
    assert total.endswith("cost unknown")


def test_stopped_request_to_a_model_with_no_price_is_not_shown_as_free(kernel, model):
    model.reply(gate := hold())
    cell = kernel.start("%%agent\nGo")
    gate.wait()
    kernel.interrupt()
    cell.wait()
    assert kernel.run("%truffle usage").text.strip().endswith("cost unknown (incomplete)")


def test_retries_are_shown_and_what_they_may_have_cost_is_marked(kernel, model):
    at_once = {"Retry-After": "0"}
    for prompt, fault in [("busy", [error(503, headers=at_once)]), ("cut", ["Half", cut()])]:
        model.reply(*fault)
        model.reply("Done.", usage=(1_000, 0))
        ask(kernel, prompt, f"{PRICED} --max-requests 1")
    model.respond = lambda request: [error(503, headers=at_once)]
    assert "HTTP 503" in ask(kernel, "down", PRICED).error
    model.reply(error(401))
    assert "HTTP 401" in ask(kernel, "key", PRICED).error
    model.reply(finish("content_filter"), usage=(1_000, 0))
    assert "set aside" in ask(kernel, "no", PRICED).error
    assert kernel.run("%truffle usage").text.splitlines() == [
        "busy   1 request and 1 retry · 1,000 tokens in, 0 out · $0.0025",
        "cut    1 request and 1 retry · 1,000 tokens in, 0 out · $0.0025 (incomplete)",
        "down   1 request and 4 retries · 0 tokens in, 0 out · $0.0000",
        "key    1 request · 0 tokens in, 0 out · $0.0000",
        "no     1 request · 1,000 tokens in, 0 out · $0.0025",
        "Total  5 requests and 6 retries · 3,000 tokens in, 0 out · $0.0075 (incomplete)",
    ]
    assert len(model.requests) == 11


def test_bad_limit_gets_one_line(kernel):
    for flag in ("--max-requests 0", "--max-cost nan", "--max-seconds soon"):
        (shown,) = ask(kernel, flags=flag).traceback
        assert "above 0" in shown
