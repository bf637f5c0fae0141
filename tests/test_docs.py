import re
from pathlib import Path

import pytest

from truffle_magic.jupyter.magics.grammar import agent_flags, job_flags, shell_flags, subcommands
from truffle_magic.jupyter.settings import Truffle

ROOT = Path(__file__).parent.parent
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/**/*.md"))]


def examples(page):
    return re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text())


def is_named(name, text):
    """Many settings are plain words too, so a setting counts only where it is set as code."""
    start = r"(?<![\w-])" if name.startswith(("-", "%")) else r"(?:`|Truffle\.)"
    return re.search(rf"{start}{re.escape(name)}(?![\w-])", text)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(kernel, model, page):
    model.respond = lambda request: ['{"leaky": false, "reason": "It is scripted."}']
    for code in examples(page):
        cell = kernel.run(code)
        assert cell.status == "ok", cell


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_every_setting_flag_and_subcommand_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    parsers = [agent_flags(), shell_flags(), job_flags(), *subcommands().values()]
    names = [
        *Truffle.class_trait_names(config=True),
        *(flag for parser in parsers for flag in parser.takes_value),
        *(f"%truffle {name}" for name in subcommands()),
    ]
    assert [name for name in names if not is_named(name, manual)] == []


@pytest.mark.parametrize(
    ("name", "elsewhere", "itself"),
    [
        ("ask", "`task`, or ask the `--ask` flag", "`ask`"),
        ("model", "`model_settings` of a model", "```python\n%config Truffle.model = m\n```"),
        ("-m", "`--max-cost`, `--model`", "`-m NAME`"),
        ("--as", "`--ask`", "`%%agent --as Fit`"),
        ("--record", "`--record-new`", "`--record`"),
        ("%truffle save", "`%truffle saved`", "`%truffle save FILE`"),
    ],
)
def test_a_name_counts_only_as_itself(name, elsewhere, itself):
    assert not is_named(name, elsewhere)
    assert is_named(name, itself)
