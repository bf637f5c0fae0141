import shlex
import sys

import pytest

from tests.bridge.support import SAVES_SLOWLY, bridge_threads
from tests.support.model import call
from tests.support.trees import TREES
from tests.support.waiting import wait_until
from truffle_magic.process import landlock
from truffle_magic.undo.snapshots.writers import SECOND, file_clock

full = pytest.mark.full
KEY = "sk-proj-" + "Zx9Qw8Er7Ty6Ui5Op4As3Df2Gh1Jk0LmNbVcXz"
TERMS = "acp:mine uses its own login"


def test_its_text_plan_calls_and_diffs_show_as_ours(agent):
    cell = agent.run(
        """
say("Hm.", kind="agent_thought_chunk")
steps = [("Look", "completed"), ("Mend", "in_progress"), ("<b>Check", "pending")]
update("plan", entries=[{"content": text, "status": status} for text, status in steps])
run("echo $((6 * 7))")
diff = {"type": "diff", "path": "a.py", "oldText": "x = 1\\n", "newText": "x = 2\\n"}
end(begin("Edit a.py", "edit", content=[diff]))
update("of_a_later_version")
say("It is **4", "2**.")
""",
        "--out answer",
    )
    first, *lines = cell.text.splitlines()
    assert first.startswith(TERMS)
    assert "unmasked" in first
    assert [line.strip() for line in lines] == [
        *("(thinking)", "✓ plan", "✓ Look", "● Mend", "○ <b>Check"),
        *("✓ bash echo $((6 * 7))", "42", "✓ edit Edit a.py", "@@ -1 +1 @@", "-x = 1", "+x = 2"),
        "It is **42**.",
    ]
    assert "<strong>42</strong>" in cell.html
    assert "&lt;b&gt;Check" in cell.html
    assert agent.kernel.value("answer") == "It is **42**."


def test_it_works_on_live_variables_and_undo_covers_its_own_commands(agent, tmp_path):
    (tmp_path / "only.csv").write_text("the only copy")
    agent.kernel.run("total = 41")
    agent.run("Tell me nothing.")
    cell = agent.run('say(tool("python", code="total += 1; total"))\nrun("rm only.csv; echo >new")')
    assert "total: int" in agent.prompts[0]
    assert cell.text.count("✓ python") == 1
    assert "mcp__" not in cell.text
    assert agent.kernel.value("total") == 42
    assert "only.csv" in agent.kernel.run("%truffle diff").text
    agent.kernel.run("%truffle undo")
    assert agent.kernel.value("total") == 41
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("only.csv", "the only copy")]
    agent.run("say(' '.join(kernel().tools()))").wait_for("python notebook jobs")
    assert "The user undid" in agent.prompts[-1]
    assert len(agent.received("session/new")) == 1


@pytest.mark.parametrize("quirk", [pytest.param("obeys", marks=full), "ignores cancel"])
def test_stop_cancels_ends_everything_and_the_conversation_goes_on(agent, press, quirk, tmp_path):
    agent.configure(quirk)
    agent.run("Tell me about truffles.")
    cell = agent.start(f"run({'echo half > part; ' + TREES['double-forked daemon']!r})")
    cell.wait_for("\n  ready")
    press(cell)
    assert cell.wait().error.startswith("Aborted")
    assert agent.marker.survivors() == []
    assert agent.received("session/cancel") == [{"sessionId": "s"}]
    assert "[interrupted" in cell.text
    agent.kernel.run("%truffle undo")
    assert not (tmp_path / "part").exists()
    assert agent.run("Tell me more.").text.strip() == "Tell me more."
    assert "assistant: Tell me about truffles." in agent.prompts[-1]


@full
def test_a_command_saves_before_the_cancel_and_the_agent_does_not_go_on(agent, press, tmp_path):
    agent.configure("kills")
    (tmp_path / "train.py").write_text(SAVES_SLOWLY)
    command = f"{shlex.quote(sys.executable)} train.py"
    cell = agent.start(f"run({command!r}); open('went on', 'w')").wait_for("\n  ready")
    press(cell)
    assert cell.wait().error.startswith("Aborted")
    assert (tmp_path / "checkpoint").read_text() == "saved"
    assert len(agent.received("session/cancel")) == 1
    assert agent.marker.survivors() == []


@full
def test_it_starts_nothing_while_a_command_saves_and_a_late_one_is_named(agent, tmp_path):
    agent.kernel.run_silently("%config Truffle.grace = 1")
    stubborn = "import signal as s; s.signal(2, lambda *_: open('heard', 'w')); print('ready')"
    command = shlex.join([sys.executable, "-uc", f"{stubborn}\nwhile True: s.pause()"])
    cell = agent.start(
        f"threading.Thread(target=run, args=[{command!r}]).start()\n"
        "while not os.path.exists('heard'): cancelled.wait(0.01)\n"
        "run('sleep 0.6; touch went-on')"
    ).wait_for("\n  ready")
    agent.kernel.interrupt()
    assert "at the end of the grace period" in cell.wait().text
    assert [path.name for path in tmp_path.iterdir()] == ["heard"]


@full
@pytest.mark.parametrize("during", ["its start", "doctor's check", "its question"])
def test_a_stop_leaves_no_process_and_no_thread(agent, during):
    agent.configure(*([] if during == "its question" else ["hangs"]))
    if during == "doctor's check":
        cell = agent.kernel.start("%truffle doctor")
    else:
        cell = agent.start("ask(begin('Remove it'))")
    if during == "its question":
        agent.kernel.wait(lambda: cell.input_request, lambda: "the question")
    else:
        wait_until(lambda: agent.received("initialize"))
    agent.kernel.interrupt()
    assert cell.wait().error.startswith(("Aborted", "KeyboardInterrupt"))
    assert agent.marker.survivors() == []
    wait_until(lambda: not bridge_threads(agent.kernel))
    agent.configure()
    assert agent.run("Tell me more.").text.split()[-3:] == ["Tell", "me", "more."]


@full
def test_after_a_stop_its_own_session_is_loaded_unseen(agent):
    agent.configure("loads")
    agent.run("Tell me about truffles.")
    cell = agent.start("say('Working'); cancelled.wait()").wait_for("Working")
    agent.kernel.interrupt()
    cell.wait()
    assert agent.run("Tell me more.").text.strip() == "Tell me more."
    assert len(agent.received("session/load")) == 1
    assert "truffles" not in agent.prompts[-1]
    assert "Working" in agent.prompts[-1]


@full
def test_stop_reaches_python_that_holds_the_kernel(any_kernel, agent_in, press):
    agent = agent_in(any_kernel)
    code = "kept = 1; print('spin' + 'ning')\nwhile True: pass"
    cell = agent.start(f"tool('python', code={code!r})").wait_for("spinning")
    press(cell)
    assert cell.wait().error.startswith("Aborted")
    assert agent.marker.survivors() == []
    assert any_kernel.value("kept") == 1


@full
def test_a_call_that_it_gives_up_is_stopped(agent, tmp_path):
    code = "open('began', 'w').close()\nwhile True: pass"
    cell = agent.run(
        f"number = kernel().start('python', code={code!r})\n"
        "while not os.path.exists('began'): cancelled.wait(0.01)\n"
        "kernel().notify('notifications/cancelled', requestId=number); cancelled.wait()"
    )
    assert "acp:mine gave up its python call" in cell.error


@full
def test_it_ends_with_a_kernel_that_is_killed(start_kernel, agent_in):
    agent = agent_in(start_kernel())
    agent.run("kernel(); run('setsid sleep 300 >/dev/null 2>&1 &')")
    assert len(agent.marker.survivors()) == 4  # With its keeper and truffle mcp.
    agent.kernel.kill()
    wait_until(lambda: not agent.marker.survivors())


@full
def test_what_it_leaves_running_belongs_to_that_turn_and_the_next_turn_does_not(agent, tmp_path):
    (tmp_path / "a").write_text("old")
    later = "(until [ -p {0} ]; do sleep 0.01; done; echo new > a; echo > {0}; sleep 300)"
    pipe = agent.log.with_name("pipe")
    agent.run(f"run({later.format(pipe) + ' >/dev/null 2>&1 &'!r})")
    agent.kernel.run_silently(f"__import__('os').mkfifo({str(pipe)!r})")
    pipe.read_text()
    wait_until(lambda: file_clock() > (tmp_path / "a").stat().st_ctime_ns + SECOND // 50)
    agent.run("run('echo second > b')")
    agent.kernel.run("%truffle undo")
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("a", "new\n")]
    assert "b" not in agent.kernel.run("%truffle diff").text.split()
    agent.kernel.run("%truffle undo")
    assert (tmp_path / "a").read_text() == "old"


@full
@pytest.mark.skipif(not landlock.is_available(), reason="This system has no fence.")
def test_its_commands_are_fenced_and_protected_files_come_back(agent, tmp_path, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    agent.kernel.run_silently(f"import tempfile; tempfile.tempdir = {str(tmp_path)!r}")
    (tmp_path / "raw").write_text("raw")
    agent.kernel.run("%config Truffle.protect = ['raw']")
    try:
        cell = agent.run(f"run('rm raw; touch {outside}/file')")
    finally:
        agent.kernel.run_silently("tempfile.tempdir = None")
    assert "Permission denied" in cell.text
    assert list(outside.iterdir()) == []
    assert (tmp_path / "raw").read_text() == "raw"


@pytest.mark.parametrize(
    ("typed", "option"),
    [("y", "allow_once"), pytest.param("n", "reject_once", marks=full)],
)
def test_its_question_is_ours_and_is_answered_for_once(agent, typed, option):
    cell = agent.start("say(ask(begin('Clean up', 'execute', rawInput={'command': 'rm -r x'})))")
    assert cell.wait_for_input() == "Allow this bash call? [y/N] "
    cell.wait_for("rm -r x")
    cell.answer(typed)
    assert option in cell.wait().text


@full
def test_a_reason_to_refuse_is_its_next_prompt_and_nobody_means_no(agent):
    script = "say(ask(begin('Clean up', 'execute')))"
    cell = agent.start(script)
    cell.answer("Tell me why first.")
    assert "you said no" in cell.wait().text
    assert agent.prompts[-1].strip() == "Tell me why first."
    text = agent.run(script, allow_stdin=False).text
    assert "no one to ask" in text
    assert "reject_once" in text


@full
def test_a_call_of_ours_that_it_asks_about_shows_once(agent):
    cell = agent.start(
        "name = begin('python (truffle MCP Server)', rawInput={'code': 'n = 5'})\n"
        "ask(name); end(name, kernel().call('python', code='n = 5'))"
    )
    assert cell.wait_for_input() == "Allow this python call? [y/N] "
    cell.wait_for("n = 5")
    cell.answer("y")
    assert cell.wait().text.count("n = 5") == 1


def test_a_key_that_it_shows_reaches_neither_the_notebook_nor_the_history(agent, tmp_path):
    (tmp_path / ".env").write_text(f"OPENAI_API_KEY={KEY}\n")
    cell = agent.run(
        "key = open('.env').read().strip()\nrun('cat .env'); run('true ' + key)\n"
        "say(key[:30]); cancelled.wait(0.3); say(key[30:])"
    )
    history = agent.kernel.run("%truffle history").text
    assert cell.text.count("OPENAI_API_KEY=") == 3
    assert KEY[8:14] not in f"{agent.kernel.messages}{history}"


@full
def test_models_and_agents_share_one_conversation(agent, model):
    agent.run("run('echo first'); say('From the agent.')")
    model.reply("From the model.")
    agent.kernel.run("%%agent\nGo on")
    assert "From the agent." in model.requests[0].text
    assert model.requests[0].results == ["first\n"]
    agent.run("Tell me more.", cell_id="last")
    assert "From the model." in agent.prompts[-1]
    assert "From the agent." not in agent.prompts[-1]
    agent.run("Tell me more.", cell_id="last")
    assert len(agent.received("session/new")) == 2
    assert agent.prompts[-1].count("Tell me more.") == 1
    agent.kernel.run("%truffle reset")
    wait_until(lambda: not agent.marker.survivors())


def test_an_option_that_cannot_hold_is_refused_before_it_starts(agent):
    flags = ["--read-only", "--ask", "--tools ''", "--bg", "--on slurm", "--as int"]
    for flag in [*flags, "--max-cost 1", "--max-tokens 1", "--max-requests 1"]:
        assert f"so {flag.split()[0]} cannot hold" in agent.run("Tell", flag).error
    settings = {"read_only": True, "ask": True, "tools": [], "allowed_endpoints": [], "max_cost": 1}
    for name, value in settings.items():
        agent.kernel.run_silently(f"%config Truffle.{name} = {value}")
        error = agent.run("Tell").error
        assert f"so Truffle.{name} cannot hold" in error
        agent.kernel.run_silently(error.partition("Run ")[2].partition(", or")[0])
    agent.kernel.run("%truffle record turns.jsonl")
    assert "Run %truffle record off" in agent.run("Tell").error
    assert not agent.log.exists()


@full
def test_a_time_limit_holds_and_an_unused_setting_is_named(agent):
    agent.kernel.run_silently("%config Truffle.model_settings = {'temperature': 0}")
    cell = agent.run("run('sleep 300')", "--max-seconds 1")
    assert "max_seconds" in cell.error or "max-seconds" in cell.error
    assert "It does not use Truffle.model_settings." in cell.text
    assert agent.marker.survivors() == []


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (
            "run('setsid sleep 300 >/dev/null 2>&1 &'); os.write(2, b'Fatal: oh\\n'); os._exit(3)",
            "acp:mine ended (exit status 3: Fatal: oh). The next prompt starts it again.",
        ),
        ("os.write(1, b'Password: '); cancelled.wait()", "other than the Agent Client Protocol"),
        pytest.param("os.write(1, b'{\"a\": 1}\\n'); cancelled.wait()", "other than", marks=full),
        pytest.param("update('plan', entries=[1]); cancelled.wait()", "other than", marks=full),
        pytest.param("raise OSError('No credit')", "acp:mine failed: No credit.", marks=full),
    ],
)
def test_a_fault_in_a_turn_is_one_line_and_the_next_prompt_works(agent, script, cause):
    cell = agent.run(script)
    (line,) = cell.traceback
    assert cause in line
    assert agent.marker.survivors() == []
    assert agent.run("Tell me more.").text.strip() == "Tell me more."


def test_an_agent_that_cannot_start_is_one_line_with_the_way_out(agent):
    kernel = agent.kernel
    assert "write one of claude, codex" in kernel.run("%%agent -m acp:clod\nHi").error
    kernel.run_silently("%env PATH=/nowhere")
    assert "npm install -g opencode-ai" in kernel.run("%%agent -m acp:opencode\nHi").error
    agent.set_entry({"command": "x", "env": {"KEY": [KEY]}})
    assert (error := agent.run("Hi").error).count("not valid (env)") == 1
    assert KEY not in error
    agent.set_entry({"command": sys.executable, "args": ["-c", "print('Usage: agent')"]})
    assert "Protocol: 'Usage: agent'. Check" in agent.run("Hi").error
    agent.configure(LOGGED_OUT="1")
    assert "acp:mine is not logged in. Log in" in agent.run("Hi").error
    assert "Hi" not in kernel.run("%truffle history").text
    agent.configure()
    assert agent.run("Tell me more.").status == "ok"


@full
def test_doctor_says_whether_each_agent_is_logged_in(agent):
    agent.kernel.run_silently("%config Truffle.model = 'acp:mine'")
    assert "✓ agent: acp:mine opens a session" in agent.kernel.run("%truffle doctor").text
    agent.configure(LOGGED_OUT="1")
    assert "✗ agent: acp:mine is not logged in." in agent.kernel.run("%truffle doctor").text
    assert agent.marker.survivors() == []


@full
def test_truffle_mcp_in_its_own_settings_reaches_the_turn_and_not_the_queue(agent):
    agent.kernel.run("%truffle share")
    own = f"McpClient([{sys.executable!r}, '-m', 'truffle_magic.cli', 'mcp'])"
    assert "✓ python 6 * 7" in agent.run(f"{own}.call('python', code='6 * 7')").text


@full
def test_while_it_idles_it_casts_no_doubt_on_another_turns_change(agent, model, tmp_path):
    (tmp_path / "only.csv").write_text("the only copy")
    ticking = "lambda: [os.write(2, b'.') for _ in iter(lambda: cancelled.wait(0.002), True)]"
    agent.run(f"threading.Thread(target={ticking}, daemon=True).start()")
    model.reply(call("bash", command="echo lost > only.csv"))
    model.reply("Done.")
    agent.kernel.run("%%agent\nGo")
    agent.kernel.run("%truffle undo")
    assert (tmp_path / "only.csv").read_text() == "the only copy"


@full
def test_a_message_of_many_megabytes_arrives(agent):
    cell = agent.run("end(begin('seq', 'execute'), 'line\\n' * 2_000_000 + 'last')")
    assert cell.text.split()[-1] == "last"
    assert cell.bytes_received < 1_000_000


@full
def test_a_call_that_is_open_at_its_answer_is_not_called_interrupted(agent):
    text = agent.run("begin('serve', 'execute', status='in_progress'); say('It runs.')").text
    assert "had not ended when the agent answered" in text
    assert "interrupted" not in text


@full
def test_it_outlasts_the_event_loop_of_a_cell_under_another_magic(agent):
    for number in (1, 2):
        agent.kernel.run(f"%%time\n%%agent -m acp:mine\ntool('python', code='n = {number}')")
        assert agent.kernel.value("n") == number
    assert len(agent.received("initialize")) == 1
