"""Which python a command finds. The kernel was started by a server in another environment."""

import os
import shutil
import subprocess
import sys

import pytest

from truffle_magic.process import programs


@pytest.fixture
def python_of(run, tmp_path, monkeypatch):
    for name in ("server", "kernel", "chosen"):
        (tmp_path / name / "bin").mkdir(parents=True)
        (tmp_path / name / "conda-meta").mkdir()
        (tmp_path / name / "bin/python").symlink_to(sys.executable)
    (tmp_path / "activate").write_text(f"PATH={tmp_path}/chosen/bin:$PATH")
    at_start = {
        "PATH": f"{tmp_path}/server/bin:/usr/bin:/bin",
        "VIRTUAL_ENV": f"{tmp_path}/server",
        "CONDA_PREFIX": f"{tmp_path}/server",
        "CONDA_SHLVL": "1",
    }
    monkeypatch.setattr(programs, "_at_start", lambda: at_start)
    monkeypatch.setattr(sys, "executable", f"{tmp_path}/kernel/bin/python")

    def ask(script="", environ={}, env={}):  # noqa: B006
        def filled(values):
            return {n: v.format(tmp_path, **at_start) for n, v in values.items()}

        for name, value in (at_start | filled(environ)).items():
            monkeypatch.setenv(name, value)
        found = run(f"{script}\ncommand -v python", env=filled(env)).finish().text
        return found.removeprefix(f"{tmp_path}/").removesuffix("/bin/python\n")

    return ask


@pytest.mark.parametrize(
    ("path", "winner"),
    [
        ("{PATH}", "kernel"),
        ("/usr/bin:/bin", "kernel"),
        ("{PATH}:{0}/chosen/bin", "kernel"),
        ("{0}/only-tools:{PATH}", "kernel"),
        ("{0}/chosen/bin:{PATH}", "chosen"),
        ("{0}/chosen/bin:/usr/bin:/bin", "chosen"),
        ("{0}/server/bin:{PATH}", "server"),
    ],
)
def test_what_was_put_first_on_path_wins(python_of, path, winner):
    assert python_of(environ={"PATH": path}) == winner


@pytest.mark.parametrize("where", ["environ", "env"])
@pytest.mark.parametrize(
    "choice",
    [
        {"PATH": "{0}/chosen/bin:{PATH}"},
        {"VIRTUAL_ENV": "{0}/chosen"},
        {"CONDA_PREFIX": "{0}/chosen"},
        {"BASH_ENV": "{0}/activate"},
    ],
    ids=lambda choice: next(iter(choice)),
)
def test_a_chosen_environment_wins(python_of, where, choice):
    assert python_of(**{where: choice}) == "chosen"


def test_activation_in_the_script_wins(python_of):
    assert python_of("source activate") == "chosen"


MICROMAMBA = shutil.which("micromamba")


@pytest.mark.skipif(not MICROMAMBA, reason="needs micromamba")
def test_conda_activation_in_the_script_wins(python_of):
    assert python_of(f'eval "$({MICROMAMBA} shell activate -s bash -p $PWD/chosen)"') == "chosen"


def test_a_choice_from_before_the_import_wins(tmp_path):
    code = (
        f"import os; os.environ['PATH'] = '{tmp_path}:' + os.environ['PATH']\n"
        "from truffle_magic.process.programs import search_path; print(search_path())"
    )
    path = subprocess.check_output([sys.executable, "-c", code], env={"PATH": "/bin"}, text=True)
    assert path == f"{tmp_path}:{os.path.dirname(sys.executable)}:/bin\n"
