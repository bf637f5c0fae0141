import asyncio
import json
import os
import threading
from pathlib import Path

import anyio
import pytest

from truffle_magic.core.errors import TruffleError
from truffle_magic.process.command import Exit


@pytest.mark.parametrize(
    ("script", "status", "text"),
    [
        ("", 0, ""),
        ("echo out; echo err >&2; exit 3", 3, "out\nerr\n"),
        ("kill -TERM $$", 143, ""),
        ("true\n\nnope", 127, "bash: line 3: nope: command not found\n"),
        ("cat\necho end", 0, "end\n"),
        (
            "mkdir out\r\nfor x in a \\\r\n b; do\r\n echo $x\r\ndone\r\nls -d o*\r\n",
            0,
            "a\nb\nout\n",
        ),
        ("cat <<E\r\nx\r\nE\r\nprintf 'a\\r\\n' | wc -c\n", 0, "x\n3\n"),
        ("yes | head -1", 0, "y\n"),
        ("cat <<'E'\n {x} $x \\ é `\nE", 0, " {x} $x \\ é `\n"),
        ("ls /proc/self/fd | wc -l", 0, "4\n"),
        ("pgrep -cf only-in-this-script-$((6 * 7)) # only-in-this-script-42", 1, "0\n"),
        pytest.param("# " + "x" * 3_000_000 + "\necho big", 0, "big\n", id="3 MB"),
    ],
)
def test_a_script_runs_as_typed(run, script, status, text):
    command = run(script)
    assert (command.join(), command.text) == (Exit(status), text)


def test_values_never_become_syntax(run):
    value = "$(touch made) ; 'a' \"b\"\n*"
    command = run('printf "%s|" "$@" "$V"', args=[value, "", "-n"], env={"V": value}).finish()
    assert command.text == f"{value}||-n|{value}|"
    assert not Path("made").exists()


def test_it_runs_in_the_given_folder(run, tmp_path):
    (tmp_path / "a b").mkdir()
    assert run("pwd", cwd="a b").finish().text == f"{tmp_path}/a b\n"


@pytest.mark.parametrize("tty", [False, True])
def test_nothing_waits_for_a_key(run, monkeypatch, tty):
    for name, value in {"EDITOR": "vi", "GIT_EDITOR": "vi", "PAGER": "less"}.items():
        monkeypatch.setenv(name, value)
    script = """git() { command git -c user.name=t -c user.email=t@example.invalid "$@"; }
        git init -q; git commit --allow-empty -m "$(seq 99)"; git add .; git commit; git log
        cat; read </dev/tty; echo end"""
    assert run(script, tty=tty).finish().text.endswith("end\n")


@pytest.mark.parametrize(("tty", "text"), [(False, "no\n"), (True, "yes\n")])
def test_a_terminal_is_given_only_on_request(run, tty, text):
    command = run("[ -t 1 ] && echo yes || echo no", tty=tty).finish()
    assert Path(command.log_path).read_bytes().startswith(text.encode())


def test_a_terminal_loses_no_output(run):
    assert run("seq 50000", tty=True).finish().output().split() == [*map(str, range(1, 50001))]


def test_python_prints_arrive_unflushed(run, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    assert run("python -c 'import time; print(1); time.sleep(300)'").until("1\n").exit is None


@pytest.mark.parametrize(
    ("backend", "kept"), [("module://matplotlib_inline.backend_inline", None), ("pdf", "pdf")]
)
def test_the_kernel_s_own_settings_are_not_inherited(run, monkeypatch, backend, kept):
    for name, value in {"FORCE_COLOR": "1", "CLICOLOR_FORCE": "1", "MPLBACKEND": backend}.items():
        monkeypatch.setenv(name, value)
    script = "python -c 'import json, os; print(json.dumps(dict(os.environ)))'"
    env = json.loads(run(script).finish().output())
    assert not {"FORCE_COLOR", "CLICOLOR_FORCE"} & env.keys()
    assert env.get("MPLBACKEND") == kept


def test_the_user_s_bash_env_is_still_read(run, monkeypatch, tmp_path):
    Path("site.sh").write_text("module() { echo loaded; }")
    monkeypatch.setenv("BASH_ENV", str(tmp_path / "site.sh"))
    assert run("module; bash -uc module").finish().text == "loaded\nloaded\n"


def test_a_traced_script_shows_nothing_of_ours(run):
    assert run("bash -xc true").finish().text == "+ true\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cwd": "missing"}, "missing: it does not exist"),
        ({"cwd": "train.py"}, "train.py: it is not a folder"),
        ({"log": "missing/log"}, "Cannot write the log .*missing/log"),
        ({"log": "a\0b"}, "Cannot write the log"),
        ({"script": "echo \0"}, "command holds a NUL"),
        ({"script": "echo \ud800"}, r"holds '\\ud800'"),
        ({"env": {"A": "\0"}}, "value of A holds a NUL"),
        ({"env": {"A=B": ""}}, "cannot name"),
        ({"args": ["\0"]}, "Argument 1 holds a NUL"),
        ({"args": ["x" * 3_000_000]}, "too large"),
        ({"timeout": -1}, "timeout is -1"),
        ({"timeout": float("nan")}, "timeout is nan"),
        ({"limits": {"grace": -1}}, "grace period is -1"),
    ],
)
def test_bad_input_is_one_line_and_leaks_nothing(run, options, message):
    descriptors = len(os.listdir("/proc/self/fd"))
    with pytest.raises(TruffleError, match=message) as caught:
        run(**{"script": "true", **options})
    assert "\n" not in str(caught.value)
    assert len(os.listdir("/proc/self/fd")) <= descriptors


def test_a_missing_bash_is_named(run, monkeypatch):
    monkeypatch.setenv("PATH", "/missing")
    with pytest.raises(TruffleError, match="bash is not on"):
        run("true")


def test_a_deleted_current_folder_is_named_and_moving_recovers(run, tmp_path):
    os.mkdir("gone")
    os.chdir("gone")
    os.rmdir("../gone")
    with pytest.raises(TruffleError, match=f"{tmp_path}/gone no longer exists.*%cd"):
        run("true")
    os.chdir(tmp_path)
    assert run("true").join().status == 0


def test_on_exit_fires_once_the_command_has_ended_or_at_once(run):
    command, seen, fired = run("sleep 300"), [], threading.Event()
    command.ended.then(lambda: (seen.append(command.join()), fired.set()))
    command.signal.abort()
    assert fired.wait(30)
    command.ended.then(lambda: seen.append(command.exit))
    assert seen == [Exit(130, stopped=True)] * 2


@pytest.mark.anyio
async def test_a_cancel_scope_does_not_cut_the_wait_short(run):
    with anyio.CancelScope() as scope:
        scope.cancel()
        ending = await run("sleep 0.05; exit 4").wait()
    assert ending == Exit(4)


@pytest.mark.anyio
async def test_cancelling_the_task_stops_the_tree_first(run, marker):
    task = asyncio.create_task(run("python train.py").until().wait())
    await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert Path("checkpoint").exists()
    assert marker.survivors() == []
