import os

import numpy as np
import pytest
from PIL import Image

from tests.support.waiting import wait_until
from truffle_magic.agent.attachments import mentions

NAMESPACE = {"A": np.eye(2), "B": np.eye(2), "cache": print}


@pytest.mark.parametrize(
    ("prompt", "words"),
    [
        ("@A", ["A"]),
        ("Compare @A, @B and (@data/x.csv).", ["A", "B", "data/x.csv"]),
        ("See @cafe\u0301.txt", ["cafe\u0301.txt"]),
        ("@A @B", ["A", "B"]),
        ("Is @A's trace in @~/notes.txt?", ["A", "~/notes.txt"]),
        ('See @"my file.txt": why', ["my file.txt"]),
        ("Write to ada@A or ada@A.org", []),
        ("Why is A@B, A @ B, A @B or A.T @B slow?", []),
        ("@cache\n@other(1)\ndef f(): pass", []),
        ("Add @cache(3) to it", []),
        ("`x @A` and\n```\n@B\n```", []),
        ("@ @@ @.", []),
    ],
)
def test_only_a_mention_is_a_mention(prompt, words):
    assert list(mentions(prompt, NAMESPACE)) == words


def ask(kernel, model, prompt):
    model.reply("ok")
    cell = kernel.run(f"%%agent\n{prompt}")
    assert cell.status == "ok"
    assert model.requests[-1].messages[-1].text.endswith(prompt)
    return cell.text, model.requests[-1]


@pytest.mark.parametrize("level", ["none", "schema", "full"])
def test_attached_variable_is_sent_with_data_at_every_level(kernel, model, level):
    kernel.run_silently(
        f"%config Truffle.context = '{level}'\n"
        "import numpy; rows = numpy.array([(n,) for n in range(99)], dtype=[('n', 'i4')])\n"
        "note = 'a' * 3000 + 'end'"
    )
    shown, request = ask(kernel, model, "Explain @rows and @note, not @nobody.")
    assert "row 9: 9\n" in request.text
    assert "row 10" not in request.text
    assert "aend'" in request.text
    assert "Attached the variable rows" in shown
    assert "nobody" not in shown


def test_attached_function_is_sent_as_source(kernel, model):
    kernel.run("%config Truffle.context = 'none'\ndef double(x):\n    return 2 * x")
    assert "    return 2 * x" in ask(kernel, model, "Explain @double")[1].text


def test_file_and_image_are_attached_and_a_folder_is_text(kernel, model, tmp_path):
    (tmp_path / "notes").write_text("from the file")
    (tmp_path / "data").mkdir()
    (tmp_path / "cafe\u0301").write_text("from a Mac")
    Image.new("RGB", (4, 4)).save(tmp_path / "data" / "my plot.png")
    kernel.run("notes = 'from the ' + 'variable'")
    shown, request = ask(
        kernel, model, 'See @notes, @./notes, @caf\xe9, @data and @"data/my plot.png".'
    )
    assert "from the variable" in request.text
    assert "Attached file @./notes:\nfrom the file" in request.text
    assert sum(message.images for message in request.messages) == 1
    assert "from a Mac" in request.text
    assert shown.count("Attached") == 4


def test_file_that_cannot_be_sent_is_named_and_the_prompt_still_goes(kernel, model, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "empty.png").touch()
    shown, request = ask(kernel, model, f"See @pipe, @empty.png and @{'x' * 999}")
    assert "Did not attach @pipe. pipe is a pipe" in shown
    assert "Did not attach @empty.png" in shown
    assert "Attached" not in request.text


def test_attachments_are_bounded_in_number_and_size(kernel, model, tmp_path):
    for n in range(12):
        (tmp_path / f"{n}.txt").write_text(f"file {n}\n" + ("x" * 99 + "\n") * 1_000)
    shown, request = ask(kernel, model, " ".join(f"@{n}.txt" for n in [0, *range(12)]))
    assert request.text.count("Attached file") == request.text.count("Go on with offset") == 10
    assert len(request.text) < 54_000
    assert "From @10.txt on" in shown


def test_images_share_one_limit(kernel, model, tmp_path):
    for name in "ab":
        Image.new("RGB", (4, 4)).save(tmp_path / f"{name}.png")
    kernel.run(f"%config Truffle.max_image_bytes = {(tmp_path / 'a.png').stat().st_size + 1}")
    shown, request = ask(kernel, model, "@a.png @b.png")
    assert sum(message.images for message in request.messages) == 1
    assert "Did not attach @b.png" in shown


def test_stop_gets_past_a_drive_that_hangs(kernel, model, press, tmp_path):
    kernel.run_silently(
        "import os, threading\n"
        "release, exists = threading.Event(), os.path.exists\n"
        "def hang(path):\n"
        "    if str(path).endswith('slow'): open('begun', 'w').close(); release.wait()\n"
        "    return exists(path)\n"
        "os.path.exists = hang"
    )
    cell = kernel.start("%%agent\nRead @slow")
    wait_until((tmp_path / "begun").exists, "the look at the file")
    press(cell)
    assert cell.wait().error == "Aborted: Operation aborted"
    kernel.run("os.path.exists = exists; release.set()")
    assert model.requests == []
