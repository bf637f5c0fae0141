import re

from tests.support.waiting import wait_until


def start_job(kernel, script, flags=""):
    cell = kernel.run(f"%%shell --bg {flags}\n{script}")
    cell.wait_for("Job ")
    return cell, re.search(r"Job (\d+)", cell.text)[1]


def test_job_stays_live_in_its_own_cell_and_ends_there(any_kernel, tmp_path):
    script = "until [ -e go ]; do sleep 0.01; done; echo later; exit 4"
    cell, number = start_job(any_kernel, script, "--out r")
    other = any_kernel.run("open('go', 'w').close()")
    cell.wait_for(f"Job {number} has ended: exit status 4")
    assert "later" in cell.text
    assert other.outputs == []
    assert any_kernel.value("r.status") == 4
    wait_until(lambda: cell.buttons == [], "the button to close")
    assert "widget-view" not in str(cell.outputs)


def test_job_runs_on_while_another_cell_blocks_and_is_interrupted(kernel, tmp_path):
    script = "until [ -e go ]; do sleep 0.01; done; seq 3000000; echo drained; sleep 300"
    cell, number = start_job(kernel, script)
    blocker = kernel.start("open('go', 'w').close()\nwhile True: pass")
    cell.wait_for("drained")
    kernel.interrupt()
    blocker.wait()
    assert re.search(rf"{number}  running", kernel.run("%truffle jobs").text)
    cell.click("Stop")
    cell.wait_for("stopped")


def test_button_of_a_job_works_while_another_cell_blocks(kernel):
    cell, _ = start_job(kernel, "sleep 300")
    blocker = kernel.start("print('blocking', flush=True); import time; time.sleep(300)")
    blocker.wait_for("blocking")
    cell.click("Stop")
    cell.wait_for("stopped")
    assert not blocker.done
    kernel.interrupt()
    blocker.wait()


def test_attach_and_stop_by_number(any_kernel):
    cell, number = start_job(any_kernel, "echo so far; sleep 300")
    attached = any_kernel.run(f"%truffle attach {number}").wait_for("so far")
    any_kernel.run(f"%truffle stop {number}")
    for view in (cell, attached):
        view.wait_for("[interrupted]")
    assert any_kernel.children() == []


def test_attach_shows_the_last_cell_again(kernel, model):
    kernel.run("%%shell\necho gone from the page; exit 2")
    again = kernel.run("%truffle attach").text
    assert "gone from the page" in again
    assert "exit status 2" in again
    model.reply("The answer.")
    kernel.run("%%agent\nGo")
    assert kernel.run("%truffle attach").text == "The answer."


def test_job_survives_reloading_the_extension(kernel):
    _, number = start_job(kernel, "sleep 300")
    kernel.run("%reload_ext truffle_magic")
    assert "stopped" in kernel.run(f"%truffle stop {number}").text


def test_attach_prefers_the_last_cell_to_an_older_job(kernel):
    start_job(kernel, "sleep 300")
    kernel.run("%%shell\necho latest$?")
    assert "latest0" in kernel.run("%truffle attach").text


def test_old_result_cannot_pass_for_the_new_one(kernel, tmp_path):
    kernel.run("%%shell --out r\necho oldest")
    start_job(kernel, "until [ -e one ]; do sleep 0.01; done; echo old", "--out r --job old")
    start_job(kernel, "until [ -e two ]; do sleep 0.01; done; echo new", "--out r --job new")
    kernel.run("open('one', 'w').close(); old.wait()")
    assert not kernel.value("'r' in globals()")
    kernel.run("open('two', 'w').close(); new.wait()")
    assert kernel.value("r.output, r is new.result") == ("new\n", True)


def test_failed_job_looks_failed_and_outlasts_foreground_cells(kernel):
    cell = kernel.run("%%shell --bg --job j\necho why; exit 3").wait_for("has ended")
    assert "truffle-error" in cell.html
    kernel.run("%truffle wait")
    for _ in range(12):
        kernel.run("%%shell\ntrue")
    assert "why" in kernel.run(f"%truffle attach {kernel.value('j.name')}").text


def test_attach_shows_the_real_age(kernel):
    cell, number = start_job(kernel, "sleep 300")
    cell.wait_for("· 1 s")
    attached = kernel.run(f"%truffle attach {number}").wait_for("is running")
    assert "· 0 s" not in str(attached.messages)


def test_list_has_time_and_log_and_all_can_be_stopped(kernel):
    kernel.run("%%shell --log own.log\ntrue")
    numbers = [start_job(kernel, "sleep 300")[1] for _ in range(2)]
    listing = kernel.run("%truffle jobs").text
    for number in numbers:
        assert re.search(rf"{number}  running +\d+ s +sleep 300 +\S+/{number}\.log\n", listing)
    assert "%truffle stop all" in listing
    assert kernel.run("%truffle stop all").text.count("has ended: stopped") == 2
    assert kernel.children() == []


def test_second_job_does_not_write_to_the_first_ones_log(kernel, tmp_path):
    cell, number = start_job(kernel, "echo first; sleep 300", "--log f")
    cell.wait_for("first")
    assert f"Job {number} is still running" in kernel.run("%%shell --bg --log ./f\ntrue").error
    assert (tmp_path / "f").read_text() == "first\n"


def test_status_line_shows_memory(kernel):
    cell, _ = start_job(kernel, "sleep 300")
    wait_until(lambda: re.search(r"\d [KM]B", cell.text), "the memory")


def test_new_kernel_says_how_the_former_ones_job_ended(start_kernel):
    kernel = start_kernel()
    start_job(kernel, "echo ready; sleep 300")[0].wait_for("ready")
    kernel.restart()
    wait_until(lambda: "sleep 300" in kernel.run("%truffle jobs").text, "the former job")


def test_tab_completes_the_names_of_jobs(kernel):
    _, number = start_job(kernel, "sleep 300")
    assert sorted(kernel.complete("%truffle stop ")) == [number, "all"]


def test_advice_on_stopping_shows_only_while_the_job_runs(kernel):
    cell, number = start_job(kernel, "sleep 300")
    cell.wait_for(f"%truffle stop {number} ends this job")
    kernel.run(f"%truffle stop {number}")
    wait_until(lambda: "%truffle stop" not in cell.text, "the advice to go")


def test_live_output_goes_back_500_lines(kernel):
    cell, _ = start_job(kernel, "seq 600; sleep 300")
    assert "\n101\n" in cell.wait_for("\n600").text
