import pytest

from truffle_magic import Aborted, AbortSignal
from truffle_magic.core.tool import Call
from truffle_magic.tools.agent import agent

pytestmark = pytest.mark.anyio


async def test_aborted_signal_starts_no_sub_agent():
    signal, tasks = AbortSignal(), []

    async def delegate(task, call):
        tasks.append(task)
        return ""

    signal.abort()
    with pytest.raises(Aborted):
        await agent("Dig", signal=signal, call=Call(delegate=delegate))
    assert tasks == []
