import asyncio
import re
from pathlib import Path

import anyio
import pytest

from tests.support.trees import TREES, Marker
from truffle_magic.core.abort import Aborted, AbortSignal
from truffle_magic.core.limits import Limits
from truffle_magic.core.tool import Call
from truffle_magic.stop.scope import Scope
from truffle_magic.tools.bash import bash

pytestmark = pytest.mark.anyio


async def run(command, timeout=None, **limits):
    return await bash(command, timeout, signal=AbortSignal(), call=Call(limits=Limits(**limits)))


async def until(condition):
    with anyio.fail_after(30):
        while not condition():
            await anyio.sleep(0.005)


@pytest.fixture
def marker():
    marker = Marker()
    yield marker
    marker.kill_survivors()


@pytest.mark.parametrize(
    ("command", "text", "failed"),
    [
        ("echo a; echo b >&2", "a\nb", False),
        ("true", "[succeeded, with no output]", False),
        ("echo a; exit 3", "a\n[exit status 3]", True),
        (r"printf '1%%\r99%%\n'", "99%", False),
    ],
)
async def test_the_result_is_the_output_and_any_failing_status(command, text, failed):
    result = await run(command)
    assert (result.text, result.failed) == (text, failed)


async def test_the_cell_gets_colours_and_the_model_does_not():
    result = await run(r"printf '\e[31mred\e[0m'")
    assert (result.text, result.shown) == ("red", ("\x1b[31mred\x1b[0m",))


async def test_a_nul_never_reaches_the_model():
    assert (await run(r"printf 'a\0b'")).text.startswith("ab\n[The output holds binary")


@pytest.mark.parametrize("limit", [{"max_result_lines": 2}, {"max_result_bytes": 8}])
async def test_a_truncated_result_is_the_tail_and_names_the_file_with_the_rest(limit):
    result = await run("seq 500", **limit)
    path = re.fullmatch(r"\[output truncated\].* (/\S+) .*\n499\n500", result.text)[1]
    assert Path(path).read_text().startswith("1\n2\n")
    assert result.shown == ("[output truncated]\n499\n500",)


async def test_a_whole_result_leaves_no_file():
    folder = Path(re.search(r"/\S+", (await run("seq 9", max_result_lines=1)).text)[0]).parent
    before = set(folder.iterdir())
    await run("seq 9")
    assert set(folder.iterdir()) <= before


async def test_a_timeout_is_an_ordinary_result_and_ends_the_tree(marker):
    result = await run(marker.export + TREES["setsid"], timeout=0.7)
    assert (result.text, result.failed) == ("ready\n[timed out after 0.7 s]", True)
    assert marker.survivors() == []


async def test_a_timeout_of_zero_means_none():
    assert (await run("echo a", timeout=0)).text == "a"


async def test_an_aborted_signal_runs_nothing(tmp_path):
    signal = AbortSignal()
    signal.abort()
    with pytest.raises(Aborted):
        await bash(f"touch {tmp_path}/made", signal=signal, call=(call := Call()))
    assert call.progress().shown is None
    assert not list(tmp_path.iterdir())


async def start(command, signal, call):
    async def stopped():
        with pytest.raises(Aborted):
            await bash(command, signal=signal, call=call)

    task = asyncio.create_task(stopped())
    await until(lambda: "ready" in call.progress().text)
    return task


async def test_an_abort_raises_once_the_tree_is_gone_and_keeps_the_output(marker):
    signal, call = (scope := Scope()).signal, Call(adopt=scope.add)
    task = await start(marker.export + TREES["setsid"], signal, call)
    signal.abort()
    await until(task.done)
    await task
    assert marker.survivors() == []
    assert call.progress().text == "ready"


async def test_progress_counts_down_until_a_kill(marker):
    signal, call = (scope := Scope(grace=300)).signal, Call(adopt=scope.add)
    code = "import signal as s; s.signal(2, lambda *_: 0); print('ready')\nwhile 1: s.pause()"
    task = await start(f'{marker.export}python -c "{code}"', signal, call)
    signal.abort()
    await until(lambda: re.fullmatch(r"Waiting for python \(\d+ s\)", call.progress().status))
    scope.kill()
    await task
    assert marker.survivors() == []
