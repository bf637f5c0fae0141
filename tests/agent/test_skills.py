import asyncio

import pytest

from tests.support.model import call
from truffle_magic.agent.instructions import read_guidance
from truffle_magic.core.abort import AbortSignal


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in (".git", "notebooks"):
        (tmp_path / "project" / name).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project/notebooks")
    return tmp_path / "project"


def skill(place, name, fields="description: Draws plots.", folder=".agents"):
    path = place / folder / "skills" / name / "SKILL.md"
    path.parent.mkdir(parents=True)
    path.write_text(f"---\nname: {name}\n{fields}\n---\nUse the viridis map.\n")
    return path


def guidance():
    return read_guidance(AbortSignal())


def test_skills_of_the_project_and_the_user_are_listed_and_the_nearer_wins(project, tmp_path):
    assert guidance().text == guidance().notice == ""
    plots = skill(project, "plots", "description: >\n  Draws\n  plots.\nmetadata:\n  a: b")
    skill(tmp_path / "home", "plots", "description: Hidden.")
    sql = skill(tmp_path / "home", "sql", "description: Use when: querying.", ".claude")
    skill(project, "manual", "description: Deploys.\ndisable-model-invocation: true")
    assert guidance().text.splitlines()[1:] == [
        f"- plots ({plots}): Draws plots.",
        f"- sql ({sql}): Use when: querying.",
    ]
    assert guidance().notice == "Found 1 skill in the project: plots."


@pytest.mark.parametrize(
    "text",
    [b"", b"\xff\0", b"---\n- a\n---\n", b"---\na: [\n---\n", b"---\ndescription:\n---\n"],
)
def test_bad_skill_costs_one_line(project, text):
    skill(project, "good")
    (bad := skill(project, "bad")).write_bytes(text)
    found, fault = guidance().notice.splitlines()
    assert found.endswith(": good.")
    assert fault.startswith(f"The skill {bad} was left out. ")


def test_skill_of_a_project_cannot_link_elsewhere(project, tmp_path):
    (link := skill(project, "linked")).unlink()
    link.symlink_to(skill(tmp_path / "private", "diary"))
    assert guidance().text == ""
    assert "links to outside the project" in guidance().notice


def test_list_has_a_cap_and_says_what_it_lacks(project):
    for n in range(60):
        skill(project, f"s{n:02}", f"description: {'é' * 2_000}")
    assert len(guidance().text.encode()) < 4_300
    assert "The list of skills is full" in guidance().notice


@pytest.mark.full
def test_agent_reads_a_skill_only_on_demand(project, model, monkeypatch):
    from truffle_magic import Agent

    for name, value in model.env.items():
        monkeypatch.setenv(name, str(value))
    path = skill(project, "plots")
    model.reply(call("read", path=str(path)))
    model.reply("Done.")
    asyncio.run(Agent().run("Plot it"))
    first, second = model.requests
    assert f"- plots ({path}): Draws plots." in first.system
    assert "viridis" not in first.system + first.text
    assert "viridis" in second.results[0]


def test_names_in_another_letter_case_are_read(project):
    path = skill(project, "plots")
    path.rename(path.with_name("SKILL.MD")).write_bytes(
        "---\r\ndescription: Draws cafés.\r\n---\r\n".encode("utf-16")
    )
    (project / "notebooks/AGENTS.MD").write_text("Use metres.")
    assert guidance().notice == "Read AGENTS.MD.\nFound 1 skill in the project: plots."
    assert "Use metres." in guidance().text
    assert "SKILL.MD): Draws cafés." in guidance().text


def test_files_with_a_nul_are_left_out_with_the_cause(project):
    skill(project, "plots", "description: Draws plots.\n---\n\0")
    (project / "notebooks/AGENTS.md").write_text("Use metres.\0")
    assert guidance().text == ""
    assert guidance().notice.startswith("AGENTS.md was not read. It holds a NUL")
    assert guidance().notice.count("It holds a NUL") == 2
