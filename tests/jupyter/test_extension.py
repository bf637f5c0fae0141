import json
import re
import sys

from jupyter_client.manager import start_new_kernel

from tests.support.model import call
from tests.support.waiting import wait_until

HOOKS = """(lambda ip: (
    len(ip.input_transformers_cleanup), [str(type(c)) for c in ip.configurables if 'truffle' in str(type(c))],
    len(ip.Completer.custom_matchers),
    sorted(vars(ip.kernel).keys() & {'_cancel_on_sigint'}), sorted(vars(ip.display_pub).keys() & {'publish'}),
    'agent' in ip.magics_manager.magics['cell'], repr(__import__('signal').getsignal(2)),
    {name: len(callbacks) for name, callbacks in ip.events.callbacks.items()},
    len(ip.ast_transformers), 'send' in vars(ip.kernel.session),
    {name: repr(handler) for name, handler in ip.kernel.control_handlers.items()},
    sorted(name for name in ip.user_ns_hidden if 'truffle' in name),
    len(__import__('logging').getLogger('httpx2').filters),
))(get_ipython())"""  # noqa: E501
SESSION = "get_ipython().magics_manager.registry['TruffleMagics'].session"


def test_reloading_gives_one_run_and_unloading_leaves_nothing(any_kernel, model):
    any_kernel.run("%unload_ext truffle_magic")
    before = any_kernel.value(HOOKS)
    model.reply(call("python", code="made = 1"))
    model.reply("once")
    keep = f"import gc, weakref; session = weakref.ref({SESSION})"
    loads = ["%load_ext truffle_magic", *["%reload_ext truffle_magic"] * 2]
    for code in [*loads, keep, "%%agent\nGo", "made += 1", "%truffle diff", "%%shell\ntrue"]:
        assert any_kernel.run(code).status == "ok"
    any_kernel.run("%unload_ext truffle_magic")
    assert len(model.requests) == 2
    assert any_kernel.value(HOOKS) == before
    wait_until(lambda: any_kernel.value("(gc.collect(), session() is None)[1]"), "its last thread")
    assert any_kernel.value("made") == 2


def test_loading_and_a_shell_cell_import_no_model_library(start_kernel):
    kernel = start_kernel(env={"TRUFFLE_MODEL": None}, args=["--Truffle.warm_up=True"])
    ours = kernel.value("[name for name in __import__('sys').modules if 'truffle_magic' in name]")
    assert not [name for name in ours if re.search("grammar|suggestions|models|steps", name)]
    assert "warm-up" not in kernel.value("str(__import__('threading').enumerate())")
    imported = "[name in __import__('sys').modules for name in ('ipywidgets', 'pydantic_ai')]"
    assert kernel.value(imported) == [False, False]
    kernel.run("%%shell\ntrue")
    assert not kernel.value(imported)[1]


def test_truffle_kernelspec_loads_the_extension():
    manager, client = start_new_kernel(kernel_name="truffle")
    try:
        reply = client.execute_interactive("%truffle reset", timeout=60)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert reply["content"]["status"] == "ok"


def test_install_kernel_registers_this_interpreter_by_its_path(start_kernel, tmp_path):
    kernel = start_kernel(env={"JUPYTER_DATA_DIR": tmp_path})
    assert [kernel.run("%truffle install-kernel").status for _ in range(2)] == ["ok", "ok"]
    argv = json.loads((tmp_path / "kernels/truffle/kernel.json").read_text())["argv"]
    assert (argv[0], argv[-1]) == (sys.executable, "--ext=truffle_magic")


def test_loaded_at_start_up_it_drops_no_message_and_hears_a_click(start_kernel):
    kernel = start_kernel(load=False, args=["--ext=truffle_magic"])
    cell = kernel.start("%%time\n%%shell\nsleep 300")  # This form blocks the main thread.
    cell.click("Stop")
    assert cell.wait().error == "Aborted: Operation aborted"
    assert "Invalid message" not in kernel.log
