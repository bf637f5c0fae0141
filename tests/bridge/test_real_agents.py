"""Run by scripts/test-agents. The model is scripted, and no agent is really logged in."""

import json
import sys

import pytest

from tests.bridge.support import SAVES_SLOWLY
from tests.support.real_agents import NAMES, Puppeteer, allowing, are_set_up, environment
from tests.support.trees import TREES, Marker

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(not are_set_up(), reason="Run scripts/test-agents."),
    pytest.mark.parametrize("name", NAMES),
]


@pytest.fixture
def puppeteer():
    with Puppeteer() as server:
        yield server


@pytest.fixture
def real(start_kernel, name, puppeteer, tmp_path_factory):
    """Its home is outside the fence, as a user's is."""
    home, marker = tmp_path_factory.mktemp("home"), Marker()
    unset = dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "OPENAI_BASE_URL"])
    kernel = start_kernel(env={**unset, "TMPDIR": str(tmp_path_factory.mktemp("scratch"))})
    entry = {"env": environment(name, puppeteer.url, home) | marker.env}
    kernel.run_silently(f"%config Truffle.acp_agents = { {name: entry}!r}")

    def start(prompt, *steps):
        puppeteer.script(*steps)
        return kernel.start(f"%%agent -m acp:{name}\n{prompt}")

    def run(prompt, *steps):
        cell = start(prompt, *steps)
        assert allowing(cell, lambda: cell.done).error is None, cell.text
        print(cell.text)
        return cell

    kernel.ask, kernel.start_asking, kernel.marker = run, start, marker
    yield kernel
    marker.kill_survivors()


def test_it_changes_a_variable_is_stopped_in_a_command_and_is_undone(real, puppeteer, tmp_path):
    (tmp_path / "only.csv").write_text("the only copy")
    real.run("total = 41")
    steps = ("python", "total += 1; total"), ("shell", "echo $((6 * 7))x | tee a"), "It is **42**."
    cell = real.ask("Add one to the total, in zanzibar.", *steps)
    assert real.value("total") == 42
    assert cell.text.count("total += 1") == 1
    assert " 42x\n" in cell.text
    assert "<strong>42</strong>" in cell.html
    assert "Changes: rebound total; wrote a." in cell.text
    assert "total: int" in json.dumps(puppeteer.requests[0])

    (tmp_path / "tree.sh").write_text(f"rm only.csv; exec > ready\n{TREES['setsid']}")
    cell, ready = real.start_asking("Go on.", ("shell", "bash tree.sh")), tmp_path / "ready"
    allowing(cell, lambda: ready.exists() and ready.read_text())
    real.interrupt()
    assert cell.wait().error.startswith("Aborted")
    print(cell.text)
    assert real.marker.survivors() == []
    assert cell.idle_at - cell.started_at < 30, "It took the whole grace period."

    real.run("%truffle undo")
    assert (tmp_path / "only.csv").read_text() == "the only copy"
    real.run("%truffle undo")
    assert real.value("total") == 41
    assert sorted(path.name for path in tmp_path.iterdir()) == ["only.csv", "tree.sh"]

    cell = real.ask("What is it now?", ("python", "total"), "Less.")
    assert cell.text.split()[-5:] == ["✓", "python", "total", "41", "Less."]
    assert "It is" not in cell.text
    # As the first prompt, and in the note of its undo.
    assert json.dumps(puppeteer.requests[-1]).count("zanzibar.") == 2
    assert "assistant: It is" not in json.dumps(puppeteer.requests[-1]), "It lost its session."


def test_its_command_gets_time_to_save(real, tmp_path):
    (tmp_path / "train.py").write_text(SAVES_SLOWLY)
    cell = real.start_asking("Train.", ("shell", f"{sys.executable} train.py > ready; touch next"))
    allowing(cell, lambda: (ready := tmp_path / "ready").exists() and ready.read_text())
    real.interrupt()
    assert cell.wait().error.startswith("Aborted")
    assert (tmp_path / "checkpoint").read_text() == "saved"
    assert not (tmp_path / "next").exists()
    assert real.marker.survivors() == []


def test_a_call_of_over_a_minute_is_not_cut_off(real):
    cell = real.ask("Wait.", ("python", "__import__('time').sleep(65); print('sl' + 'ept')"))
    assert "slept" in cell.text


def test_doctor_and_a_prompt_tell_that_it_is_not_logged_in(real, name, tmp_path_factory):
    real.run_silently(f"%config Truffle.model = 'acp:{name}'")
    assert f"✓ agent: acp:{name}" in real.run("%truffle doctor", timeout=200).text
    entry = {"env": {"HOME": str(tmp_path_factory.mktemp("empty")), **real.marker.env}}
    real.run_silently(f"%config Truffle.acp_agents = { {name: entry}!r}")
    if name != "opencode":  # It has free models.
        assert f"✗ agent: acp:{name} is not logged in" in real.run("%truffle doctor").text
        assert f"acp:{name} is not logged in" in real.run("%%agent\nHello").error
