import pytest

from tests.support.model import call
from tests.support.waiting import wait_until

CLUSTER = """
import os, time
from distributed import Client, LocalCluster, wait

def work(name):
    open(f"began-{{name}}", "w").close()
    while not os.path.exists("may-finish"): time.sleep(0.01)
    return name

cluster = LocalCluster(
    n_workers=1, threads_per_worker=2, processes={processes}, dashboard_address=None,
    protocol="tcp", host="127.0.0.1",
)
client = Client(cluster)
earlier = client.submit(work, "earlier")
"""
WAYS = {
    "gather": "fs = [client.submit(work, n) for n in ['earlier', *range(6)]]; client.gather(fs)",
    "compute": "import dask; dask.compute(*[dask.delayed(work)(n) for n in range(6)])",
}


@pytest.mark.parametrize(("way", "processes"), [("gather", True), ("compute", False)])
@pytest.mark.full
def test_stop_cancels_the_calls_futures_and_no_others(
    start_kernel, model, tmp_path, way, processes
):
    kernel = start_kernel()
    assert kernel.run(CLUSTER.format(processes=processes)).status == "ok"
    wait_until((tmp_path / "began-earlier").exists)
    model.reply(call("python", code=WAYS[way]))
    cell = kernel.start("%%agent\nGo")
    wait_until(lambda: len(list(tmp_path.glob("began-*"))) == 2, "the call's first task")
    cell.click("Stop")
    assert cell.wait().error == "Aborted: Operation aborted"
    assert "Still running after the stop: Dask task work." in cell.text

    wait_until(lambda: kernel.value("list(cluster.scheduler.tasks) == [earlier.key]"))
    (tmp_path / "may-finish").touch()
    assert kernel.value("earlier.result(), client.submit(abs, -1).result()") == ("earlier", 1)
    assert len(list(tmp_path.glob("began-*"))) == 2
    kernel.run("import gc; gc.collect()")
    assert "never retrieved" not in str(kernel.messages)


@pytest.mark.full
def test_dask_is_not_imported_for_a_user_without_it(start_kernel, model):
    kernel = start_kernel()
    model.reply(call("python", code="1"))
    model.reply("Done.")
    kernel.run("%%agent\nGo")
    assert kernel.value("'distributed' in __import__('sys').modules") is False
