"""`on_stop` runs the user's callback when their code is stopped, and at no other time."""

import pytest

from tests.support.hand_off import place  # noqa: F401

# ruff: noqa: F811
SLEEP = "touch('begun'); time.sleep(300)"


def test_callbacks_run_once_unless_removed_and_a_failure_is_named(place):
    code = (
        "calls = []\n"
        "@on_stop\ndef broken(): raise ValueError('no such job')\n"
        "on_stop(lambda: calls.append('removed')).remove()\n"
        "with on_stop(lambda: calls.append('past')): pass\n"
        "on_stop(lambda: subprocess.run('sleep 0.1; touch cancelled', shell=True))\n"
        f"with on_stop(lambda: calls.append('open')): {SLEEP}"
    )
    cell = place.stop(place.start(code, "begun"))
    assert place.files("cancelled") == ["cancelled"]
    assert place.kernel.value("calls") == ["open"]
    assert "The on_stop callback broken failed: ValueError: no such job" in cell.text


@pytest.mark.full
def test_callback_frees_a_call_into_c(place):
    code = (
        "import ctypes; libc, lock = ctypes.CDLL(None), ctypes.create_string_buffer(64)\n"
        "libc.pthread_mutex_lock(lock); on_stop(lambda: libc.pthread_mutex_unlock(lock))\n"
        "touch('begun'), libc.pthread_mutex_lock(lock)\ntouch('next')"
    )
    place.stop(place.start(code, "begun"))
    assert place.files("next") == []


@pytest.mark.full
def test_callback_that_hangs_is_named_at_the_end_of_the_grace(place):
    place.run("%config Truffle.grace = 0.3")
    code = f"@on_stop\ndef hang(): until('may-finish')\non_stop(lambda: touch('other'))\n{SLEEP}"
    cell = place.stop(place.start(code, "begun"))
    assert place.files("other") == ["other"]
    (place.folder / "may-finish").touch()
    assert "Still running after the stop: on_stop callback hang." in cell.text


@pytest.mark.full
def test_callback_of_a_finished_cell_never_runs(place):
    place.run("on_stop(lambda: touch('called'))")
    place.stop(place.start(SLEEP, "begun"))
    assert place.files("called") == []


def test_outside_a_scope_it_warns_and_bad_input_gets_one_line(kernel):
    cell = kernel.run("from truffle_magic import on_stop\nwith on_stop(print): print('ran')")
    assert "on_stop does nothing here" in cell.text
    assert cell.status == "ok"
    for bad in ["None", "__import__('asyncio').sleep"]:
        assert "on_stop needs a plain function" in kernel.run(f"on_stop({bad})").error
