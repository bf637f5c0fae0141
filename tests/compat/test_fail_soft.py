"""Each private part of another library is taken away, and so is the sense of each setting."""

import pytest

from tests.support.cell import INTERRUPT_BUTTON
from tests.support.model import call
from tests.support.waiting import wait_until

# Each is hidden from us alone, as after a rename: ipykernel itself still needs it.
HIDE = """
import sys
hidden = set()
def look_up(self, name):
    if name in hidden and sys._getframe(1).f_globals["__name__"].startswith("truffle_magic"):
        raise AttributeError(name)
    return object.__getattribute__(self, name)
def hide(owner, name):
    hidden.add(name)
    type(owner).__getattribute__ = look_up
kernel = get_ipython().kernel
"""
REMOVALS = {
    "_cancel_on_sigint": "del type(kernel)._cancel_on_sigint",
    "shell_channel_thread_main": "hide(kernel, 'shell_channel_thread_main')",
    "_parent_ident": "del kernel._parent_ident",
    "_input_request": "hide(kernel, '_input_request')",
    "watch_fd_thread": "del sys.stdout.watch_fd_thread",
    "_fid": "hide(sys.stdout, '_fid')",
}


def lines_of_doctor(kernel, model):
    model.reply(call("ls"))
    model.reply("ok")
    lines = kernel.run("%truffle doctor").text.splitlines()
    # What an old IPython lacks is for tests/environments.
    return [
        line for line in lines if line.startswith(("✗", "– library")) and "This IPython" not in line
    ]


@pytest.mark.parametrize(
    "parts", [list(REMOVALS)[:-1], *(pytest.param([n], marks=pytest.mark.full) for n in REMOVALS)]
)
@pytest.mark.full
def test_missing_part_costs_one_line_and_the_rest_works(start_kernel, model, parts):
    kernel = start_kernel(load=False)
    kernel.run_silently("\n".join([HIDE, *(REMOVALS[part] for part in parts)]))
    assert kernel.run("%load_ext truffle_magic").outputs == []

    model.reply(call("python", code="import getpass; print('asking'); getpass.getpass()"))
    model.reply(call("bash", command="echo part$((1+1)); sleep 300"))
    cell = kernel.start("%%agent --ask\nGo")
    cell.answer("y")
    cell.answer("y")
    cell.wait_for("part2")
    assert (INTERRUPT_BUTTON in cell.html) == ("shell_channel_thread_main" in parts)
    kernel.interrupt()
    assert cell.wait().error == "Aborted: Operation aborted"
    assert "asking" in model.requests[-1].results[0]
    assert "cannot ask for input" in model.requests[-1].results[0]
    assert kernel.run("import asyncio; await asyncio.sleep(0)").status == "ok"

    lines = lines_of_doctor(kernel, model)
    assert sorted(line.split()[6].rstrip(",") for line in lines) == sorted(parts)


@pytest.mark.full
def test_stop_works_where_dask_does_not_list_its_nannies(start_kernel, model, tmp_path):
    kernel = start_kernel()
    kernel.run_silently("import distributed, subprocess; del distributed.Nanny._instances")
    model.reply(call("python", code="subprocess.run('touch begun; sleep 300', shell=True)"))
    cell = kernel.start("%%agent\nGo")
    wait_until((tmp_path / "begun").exists)
    cell.click("Stop")
    assert cell.wait().error == "Aborted: Operation aborted"
    assert kernel.children() == []
    (line,) = lines_of_doctor(kernel, model)
    assert "This Dask has no _instances" in line


def configure(kernel, **settings):
    kernel.run_silently(f"get_ipython().config.Truffle.update({settings!r})")
    return kernel.run("%reload_ext truffle_magic")


def test_bad_setting_costs_one_line_and_the_others_hold(kernel, model):
    loading = configure(kernel, grace="a-secret", max_retries=-1, max_ls_entries=7)
    assert loading.status == "ok"
    assert [line.split()[0] for line in loading.text.splitlines()] == [
        "Truffle.grace",
        "Truffle.max_retries",
    ]
    assert "a-secret" not in loading.text
    assert kernel.run("%%shell\necho works").text == "works"
    assert kernel.run("%config Truffle.max_ls_entries").text == "7"
    assert len(lines_of_doctor(kernel, model)) == 2
    kernel.run("%config Truffle.grace = 5")
    assert len(lines_of_doctor(kernel, model)) == 1


def test_bad_guard_holds_the_agent_back_until_it_is_mended(kernel, model):
    configure(kernel, allowed_endpoints=5)
    assert "Truffle.allowed_endpoints is not used" in kernel.run("%%agent\nGo").error
    assert model.requests == []
    kernel.run("%config Truffle.allowed_endpoints = None")
    model.reply("Here.")
    assert kernel.run("%%agent\nGo").text == "Here."


def test_misspelt_guard_holds_the_agent_back_too(kernel, model):
    assert "Truffle.readonly" in configure(kernel, readonly=True).text
    assert "%config Truffle.read_only" in kernel.run("%%agent\nGo").error
    assert model.requests == []


def test_loading_that_fails_leaves_nothing_half_loaded(kernel):
    kernel.run("%unload_ext truffle_magic")
    kernel.run("ip = get_ipython(); handlers = ip.kernel.control_handlers")
    kernel.run("saved = handlers.pop('interrupt_request')")
    failed = kernel.run("%load_ext truffle_magic")
    kernel.run("handlers['interrupt_request'] = saved")
    assert failed.status == "error"
    assert kernel.value("'agent' in ip.magics_manager.magics['cell']") is False
    assert kernel.run("%load_ext truffle_magic").status == "ok"
