import json

import pytest

from score.__main__ import main
from score.attempt import Attempt, code_in
from score.questions import Question, read_questions
from score.report import report, wilson_interval
from tests.support.model import call, error

MODEL = "openai-chat:mock"


@pytest.fixture
def data(tmp_path):
    """Invented questions in the benchmark's layout. Two of them are held out."""
    folder = tmp_path / "data"
    (folder / "da-dev-tables").mkdir(parents=True)
    (folder / "da-dev-tables/hives.csv").write_text("hive,honey\nnorth,3\nsouth,4\n")
    question = {"question": "How much honey?", "constraints": "Add it up.", "format": "@total[kg]"}
    question["file_name"] = "hives.csv"
    for name, record in ("questions", question), ("labels", {"common_answers": [["total", "7"]]}):
        lines = (json.dumps({"id": number, **record}) for number in range(8))
        (folder / f"da-dev-{name}.jsonl").write_text("\n".join(lines))
    return folder


def test_the_splits_share_no_question_and_hold_no_odd_id(data):
    assert {each.id for each in read_questions(data, "tuning", 0)} == {0, 4}
    assert {each.id for each in read_questions(data, "held-out", 0)} == {2, 6}


@pytest.mark.parametrize(
    ("answer", "fault"),
    [
        ("So @mean[1.50], and @kind[skewed].", ""),
        ("@mean[x] @kind[skewed] @mean[1.5] @more[1]", ""),
        ("@mean[1.51] @kind[skewed]", "wrong value"),
        ("@mean[1.5] @kind[Skewed]", "wrong value"),
        ("@mean[1.5], and it is skewed", "no answer in the format"),
    ],
)
def test_every_part_of_an_answer_must_be_right(answer, fault):
    assert Question(0, "", None, {"mean": "1.5", "kind": "skewed"}).fault_in(answer) == fault


def test_the_interval_is_wilsons():
    assert wilson_interval(15, 30) == pytest.approx((0.3315, 0.6685), abs=1e-4)
    assert wilson_interval(0, 10) == pytest.approx((0, 0.2775), abs=1e-4)


def test_a_run_cut_short_counts_only_questions_that_both_ways_finished(data):
    first, second = questions = read_questions(data, "held-out", 0)
    done = [(first.id, "agent"), (first.id, "one-prompt"), (second.id, "agent")]
    table = report(questions, {key: Attempt(*key) for key in done}, ("agent", "one-prompt"))
    assert table.count("| 1 of 1 |") == 2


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


def test_a_wrong_folder_is_refused_and_left_alone(data):
    with pytest.raises(SystemExit, match="examples/DA-Agent/data"):
        main([MODEL, str(data.parent), str(data / "out")])
    with pytest.raises(SystemExit, match="not an empty folder"):
        main([MODEL, str(data), str(data)])


@pytest.mark.full
def test_both_ways_are_scored_and_a_broken_run_resumes(model_env, data, tmp_path, capsys):
    arguments = [MODEL, str(data), str(tmp_path / "out")]
    model_env.reply(call("python", code="print(df.honey.sum())"), usage=(100, 10))
    model_env.reply("@total[7.0]", usage=(200, 20))
    model_env.reply("```python\nprint(f'@total[{df.honey.sum()}]')\n```", usage=(50, 5))
    model_env.reply(error(401))
    with pytest.raises(SystemExit, match="no reply"):
        main(arguments)
    with pytest.raises(SystemExit, match="other settings"):
        main([*arguments, "--max-requests=3"])
    model_env.reply("@total[9]", usage=(100, 10))
    model_env.reply("```python\ndf.wax\n```", usage=(50, 5))
    main(arguments)

    assert capsys.readouterr().out.splitlines()[-4:-2] == [
        "| agent | 1 of 2 | 9% to 91% | 3 | 400 | 40 | called no tool: 1 |",
        "| one-prompt | 1 of 2 | 9% to 91% | 2 | 100 | 10 | code raised: 1 |",
    ]
    main([*arguments, "--report", "--skip=1"])
    assert "| agent | 0 of 1 |" in capsys.readouterr().out
    agent, with_result, alone, *_ = model_env.requests
    assert with_result.results[0].strip() == "7"
    assert "hive" in agent.prompt
    assert alone.prompt.startswith(agent.prompt)
    assert alone.tools == []
