from truffle_magic.jupyter.magics.grammar import subcommands
from truffle_magic.jupyter.magics.suggestions import suggestions

SET_UP = """
import dataclasses, os
from truffle_magic import tool
os.environ["HOME"], os.environ["MY_SETTING"] = os.getcwd(), "hidden"
my_rate, my_table = 0.1, [1]
class my_Fit: ...
@tool
def grade(): ...
"""
COMPLETIONS = {
    "%%agent -m anth": ["anthropic:"],
    "%%agent --model=openai-chat:": ["openai-chat:mock"],
    "%%agent -m local:da": ["local:data/"],
    "%%agent -m local:data/": ["local:data/tiny.gguf"],
    '%config Truffle.model = "olla': ["ollama:"],
    "%%agent --ask --tools ls,gr": ["grade", "grep"],
    "%%agent --tools ls,py": ["python"],
    "%%agent --as my_": ["my_Fit"],
    "%%agent --out my_": ["my_Fit", "my_rate", "my_table"],
    "%%agent --he": ["--help"],
    "%%shell --var my_": ["my_rate"],
    "%%shell --env MY_S": ["MY_SETTING="],
    "%%shell --on ssh:": ["ssh:", "ssh:gpu1", "ssh:gpu2", "ssh:lab"],
    "%%shell --on sl": ["slurm"],
    "%%shell --cwd d": ["data/"],
    "%%shell --cwd 'a b' --log data/r": ['"data/run 1.log"'],
    "%%shell --log 'data/run ": ["'data/run 1.log'"],
    "%truffle replay --strict d": ["data/", "demo.jsonl"],
    "%truffle replay demo.jsonl --s": ["--strict"],
    "%truffle record of": ["off"],
    "%truffle login openr": ["openrouter"],
    "%truffle models lo": ["local"],
    "%truffle saved --delete a": ["all"],
}


def test_tab_completes_values(kernel, tmp_path):
    for name in ("data/tiny.gguf", "data/run 1.log", "demo.jsonl", ".ssh/more"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / ".ssh/config").write_text("Host gpu1 gpu2 *.org # old\n HostName x\nInclude mo*")
    (tmp_path / ".ssh/more").write_text("host=lab\n")
    kernel.run_silently(SET_UP)
    assert {typed: sorted(kernel.complete(typed)) for typed in COMPLETIONS} == COMPLETIONS


def test_tab_offers_no_flag_within_a_prompt():
    assert suggestions(None, "%%agent", "--ask explain --a") == ("--a", [])


def test_tab_completes_the_names_of_kept_jobs(kernel, tmp_path):
    kernel.run(f"import os; os.environ['JUPYTER_DATA_DIR'] = {str(tmp_path)!r}")
    assert kernel.run("%%shell --keep tab-fit\ntrue").status == "ok"
    for typed in ("%%shell --keep tab-", "%truffle attach tab-", "%truffle wait tab-"):
        assert kernel.complete(typed) == ["tab-fit"]


def test_help_is_printed_and_nothing_runs(kernel, model, tmp_path):
    cells = {
        "%%agent --help": "--read-only",
        "%%agent -m a:b -h\nGo": "--read-only",
        "%%shell -h": "--timeout",
        "%%shell --bg --help\ntouch ran": "--timeout",
        "%%time\n%%shell --help": "--timeout",
        "%truffle --help": "%truffle doctor",
        "%truffle help replay": "--strict",
    }
    for code, expected in cells.items():
        cell = kernel.run(code)
        assert (cell.status, expected in cell.text) == ("ok", True), cell
    text = kernel.run("\n".join(f"%truffle {name} -h" for name in subcommands())).text
    assert [name for name in subcommands() if f"usage: %truffle {name}" not in text] == []
    assert "%truffle doctor" in str(kernel.run("%truffle?").payloads)
    assert model.requests == []
    assert not (tmp_path / "ran").exists()


def test_help_in_a_prompt_is_part_of_the_prompt(kernel, model):
    model.reply("ok")
    kernel.run("%%agent explain git --help and ls -h")
    assert model.requests[0].messages[-1].text.endswith("explain git --help and ls -h")
