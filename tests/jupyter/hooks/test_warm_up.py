import subprocess
import sys

import pytest

from tests.support.waiting import DEADLINE, wait_until

ON = ["--Truffle.warm_up=True"]
WARMING = "'truffle-warm-up' in str(__import__('threading').enumerate())"
# Its end shows in a file, since to ask the kernel would keep it from being idle.
REPORT_THE_END = """
import pathlib, sys, threading
(warming,) = [each for each in threading.enumerate() if each.name == "truffle-warm-up"]
threading.Thread(target=lambda: (warming.join(), pathlib.Path("warm").touch())).start()
"""
PACKAGE = {
    "__init__.py": "import __main__; __main__.idle.clear()\nfrom slow import first\nWHOLE = True",
    "first.py": "from slow.second import VALUE",
    # Entered first, it would wait for `slow`, while `first` found it half made.
    "second.py": "import slow\nVALUE = 1",
}
PAUSED_IN_SLOW = """
import importlib, os, sys, threading
from truffle_magic.compat.importlib_bootstrap import PausingImports, can_pause_imports

idle, paused, usual = threading.Event(), threading.Event(), importlib._bootstrap._find_and_load
idle.set()
work = lambda: PausingImports(idle.is_set, paused).run(lambda: importlib.import_module("slow"))
(thread := threading.Thread(target=work, daemon=True)).start()
while not (paused.wait() and "slow" in sys.modules and not idle.is_set()):
    pass
"""
WHILE_PAUSED = {
    "others_do_not_resume_it": """
import colorsys
assert "slow.first" not in sys.modules
idle.set(), thread.join()
assert sys.modules["slow"].WHOLE and importlib._bootstrap._find_and_load is usual
""",
    "its_package_comes_whole": "import slow\nassert slow.WHOLE",
    "a_part_of_it_comes_whole": """
importlib.import_module("slow.second")
assert sys.modules["slow"].WHOLE
""",
    "a_forked_child_imports_it_afresh": """
if not (child := os.fork()):
    import slow
    os._exit(0 if slow.WHOLE else 1)
assert os.waitpid(child, 0)[1] == 0 and "slow.first" not in sys.modules
""",
    "a_missing_part_is_reported": """
from truffle_magic.compat.parts import losses
assert can_pause_imports()
locks = vars(importlib._bootstrap).pop("_module_locks")
assert not can_pause_imports() and "no warm-up" in losses()[0]
importlib._bootstrap._module_locks = locks
""",
}


@pytest.mark.parametrize("case", WHILE_PAUSED)
def test_paused_import(tmp_path, case):
    (tmp_path / "slow").mkdir()
    for name, source in PACKAGE.items():
        (tmp_path / "slow" / name).write_text(source)
    script = [sys.executable, "-c", PAUSED_IN_SLOW + WHILE_PAUSED[case]]
    done = subprocess.run(script, cwd=tmp_path, capture_output=True, text=True, timeout=DEADLINE)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr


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


@pytest.mark.full
def test_cell_pauses_it_and_a_prompt_in_mid_import_is_answered(start_kernel, model, tmp_path):
    kernel = start_kernel(load=False, args=ON)
    kernel.run_silently(
        "import pathlib, sys, threading\n"
        "reached, go = pathlib.Path('reached'), threading.Event()\n"
        "def hold(event, args):\n"
        "    if event == 'exec' and 'pydantic_ai/exceptions' in repr(args[0]):\n"
        "        reached.touch(), go.wait()\n"
        "sys.addaudithook(hold)\n"
        "%load_ext truffle_magic"
    )
    wait_until((tmp_path / "reached").exists, "the warm-up", 120)
    paused = "sys._current_frames()[warming.ident].f_code.co_name == 'give_way'"
    cell = kernel.run(
        "(warming,) = [each for each in threading.enumerate() if each.name == 'truffle-warm-up']\n"
        f"go.set()\nwhile not {paused}: __import__('time').sleep(0.01)\n"
        "print('pydantic_ai.direct' in sys.modules)"
    )
    assert cell.text.strip() == "False"
    model.reply("Ready.")
    assert "Ready." in kernel.run("%%agent\nGo", timeout=120).text
