import json
from collections import Counter

import pytest

from score.__main__ import main
from score.attempt import code_in
from score.task import TASKS
from tests.support.model import call, error


def test_the_halves_are_even_and_take_each_kind_in_turn():
    assert Counter(task.kind for task in TASKS) == {"clean": 5, "fix": 5, "plot": 5, "script": 5}
    assert [task.split for task in TASKS] == ["tuning", "held-out"] * 10
    assert len({task.name for task in TASKS}) == 20


@pytest.mark.full
def test_each_check_fails_before_its_solution_and_passes_after(start_kernel, tmp_path):
    kernel = start_kernel(load=False)
    for task in TASKS:
        *earlier, last = task.prepare(kernel, tmp_path)
        assert all(cell.status == "ok" for cell in earlier), task.name
        assert (last.status == "error") == (task.kind == "fix"), last
        assert task.fault(kernel), task.name
        task.apply(task.solution, kernel, tmp_path)
        assert task.fault(kernel) == "", task.name


@pytest.mark.parametrize(
    "reply",
    [
        "x = 1\n",
        "Here:\n```\nx = 1\n```\nDone.",
        "This fails:\n```python\nx = \n```\nUse:\n```python\nx = 1\n```\nIt gives:\n```\n1\n```",
        "```python\nx = 1\n",
        "<code>\nx = 1\n</code>",
    ],
)
def test_the_code_is_found_in_a_reply(reply):
    assert code_in(reply) == "x = 1\n"


@pytest.mark.parametrize("limit", ["--max-requests=0", "--max-seconds=-1", "--reply-tokens=x"])
def test_a_senseless_limit_is_refused(limit, capsys):
    with pytest.raises(SystemExit):
        main(["openai-chat:mock", limit])
    assert "from 1 up" in capsys.readouterr().err


@pytest.mark.full
def test_the_script_scores_both_ways_with_the_same_context(model_env, tmp_path, capsys):
    model_env.reply(call("python", code="log_incomes = [1, 2, 3]"), usage=(100, 10))
    model_env.reply("Done.", usage=(200, 20))
    model_env.reply("```python\nlog_incomes = [1, 2, 4]\n```", usage=(50, 5))
    main(["openai-chat:mock", "--only", "missing-import", "--out", str(tmp_path)])

    assert capsys.readouterr().out.splitlines()[-2:] == [
        "| held-out | agent | 1 of 1 | 2 | 300 | 30 |",
        "| held-out | no-tools | 0 of 1 | 1 | 50 | 5 |",
    ]
    agent, _, alone = model_env.requests
    assert "NameError" in agent.prompt
    assert alone.prompt.startswith(agent.prompt)
    assert alone.tools == []
    saved = map(json.loads, (tmp_path / "results.jsonl").read_text().splitlines())
    assert [each["fault"] for each in saved] == ["", "AssertionError"]


@pytest.mark.full
def test_a_model_that_cannot_be_reached_gets_no_score(model_env, tmp_path):
    model_env.reply(error(401))
    with pytest.raises(SystemExit, match="no score"):
        main(["openai-chat:mock", "--only", "missing-import", "--out", str(tmp_path)])
