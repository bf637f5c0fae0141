import pytest

from tests.support.waiting import wait_until

ON = ["--Truffle.warm_up=True"]
WARMING = "'truffle-warm-up' in str(__import__('threading').enumerate())"
# Its end shows in a file, since to ask the kernel would keep it from being idle.
REPORT_THE_END = """
import pathlib, sys, threading
(warming,) = [each for each in threading.enumerate() if each.name == "truffle-warm-up"]
threading.Thread(target=lambda: (warming.join(), pathlib.Path("warm").touch())).start()
"""


@pytest.mark.full
def test_model_set_after_loading_is_warmed_up_unseen(start_kernel, model, tmp_path):
    kernel = start_kernel(env={"TRUFFLE_MODEL": None}, args=ON)
    assert not kernel.value(WARMING)
    kernel.forget()
    # Sent together, so that the second is there before the kernel counts as idle.
    kernel.start("%config Truffle.model = 'openai-chat:mock'")
    kernel.run(REPORT_THE_END)
    wait_until((tmp_path / "warm").exists, "the warm-up", 240)
    assert [each for each in kernel.messages if each["msg_type"] == "stream"] == []
    assert (model.requests, kernel.children()) == ([], [])
    before = kernel.value("list(sys.modules)")
    assert {"openai.resources.chat.chat", "truffle_magic.agent.loop"} <= set(before)
    assert not kernel.value(WARMING)
    model.reply("Ready.")
    assert "Ready." in kernel.run("%%agent\nGo").text


HOLD_AN_IMPORT = """
import os, pathlib, sys, threading
reached, go = pathlib.Path("reached"), threading.Event()
def hold(event, args):
    if event == "exec" and "pydantic_ai/exceptions" in repr(args[0]):
        reached.touch(), go.wait()
sys.addaudithook(hold)
%load_ext truffle_magic
"""
LET_GO = "threading.Timer(0.2, go.set).start()"
IN_MID_IMPORT = {
    "prompt": "%%agent\nGo",
    "import": "from pydantic_ai.exceptions import UserError\nprint('Ready.')",
    "fork": "if not os.fork(): os._exit(not __import__('pydantic_ai.exceptions').Agent)\n"
    "print(os.wait()[1] or 'Ready.')",
}


@pytest.mark.full
@pytest.mark.parametrize("kind", IN_MID_IMPORT)
def test_cell_in_mid_import_runs_and_gets_the_package_whole(start_kernel, model, tmp_path, kind):
    kernel = start_kernel(load=False, args=ON)
    kernel.run_silently(HOLD_AN_IMPORT)
    wait_until((tmp_path / "reached").exists, "the warm-up", 120)
    assert kernel.run(LET_GO).status == "ok"
    model.reply("Ready.")
    assert "Ready." in kernel.run(IN_MID_IMPORT[kind], timeout=120).text
