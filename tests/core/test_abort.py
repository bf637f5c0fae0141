import os
import pickle
import signal as os_signal
import threading

import anyio
import pytest

from truffle_magic.core.abort import Aborted, AbortSignal, cancel_on_abort


def test_the_first_reason_stays_and_callbacks_run_once():
    signal, calls = AbortSignal(), []
    signal.on_abort(lambda: calls.append(signal.reason))
    signal.abort("first")
    signal.abort("second")
    assert (signal.aborted, signal.reason, calls) == (True, "first", ["first"])


def test_aborted_passes_through_except_exception_and_survives_pickling():
    signal = AbortSignal()
    signal.raise_if_aborted()
    signal.abort("why")
    with pytest.raises(Aborted, match=r"^Operation aborted$") as caught:
        signal.raise_if_aborted()
    assert not isinstance(caught.value, Exception)
    assert pickle.loads(pickle.dumps(caught.value)).reason == "why"


def test_a_late_callback_runs_at_once_and_an_unhooked_one_never():
    signal, calls = AbortSignal(), []
    signal.on_abort(lambda: calls.append("unhooked"))()
    signal.abort()
    signal.on_abort(lambda: calls.append("late"))
    assert calls == ["late"]


def test_a_failing_callback_does_not_keep_the_stop_from_the_rest():
    signal = AbortSignal()
    signal.on_abort(lambda: 1 / 0)
    signal.on_abort(signal.raise_if_aborted)
    child = signal.child()
    signal.abort()
    assert child.aborted


def test_a_child_aborts_with_its_parent_and_never_the_reverse():
    parent = AbortSignal()
    first, second = parent.child(), parent.child()
    first.abort("own")
    assert not parent.aborted
    parent.abort("parent")
    assert (first.reason, second.reason, parent.child().reason) == ("own", "parent", "parent")


def test_a_child_unhooks_when_done():
    parent = AbortSignal()
    with parent.child() as child:
        pass
    parent.abort()
    assert not child.aborted


def test_callbacks_added_while_threads_abort_each_run_once():
    for _ in range(200):
        signal, calls = AbortSignal(), []
        threads = [threading.Thread(target=signal.abort) for _ in range(3)]
        for number, thread in enumerate(threads):
            signal.on_abort(lambda number=number, calls=calls: calls.append(number))
            thread.start()
        for thread in threads:
            thread.join()
        assert sorted(calls) == [0, 1, 2]


@pytest.mark.anyio
async def test_an_abort_from_a_thread_wakes_a_waiter():
    signal = AbortSignal()
    async with anyio.create_task_group() as group:
        group.start_soon(signal.wait)
        await anyio.wait_all_tasks_blocked()
        await anyio.to_thread.run_sync(signal.abort)
    assert signal.aborted


@pytest.mark.anyio
async def test_an_abort_from_a_signal_handler_cancels_the_scope():
    signal = AbortSignal()

    async def wait_for_the_signal():
        with cancel_on_abort(signal):
            os.kill(os.getpid(), os_signal.SIGUSR1)
            await anyio.sleep_forever()

    previous = os_signal.signal(os_signal.SIGUSR1, lambda *_: signal.abort())
    try:
        with pytest.raises(Aborted):
            await wait_for_the_signal()
    finally:
        os_signal.signal(os_signal.SIGUSR1, previous)
