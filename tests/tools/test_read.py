import base64
import codecs
import io
import json
import os
from pathlib import Path

import pytest
from nbformat import v3
from PIL import Image

from truffle_magic.core.errors import TruffleError
from truffle_magic.files import decoding as text
from truffle_magic.tools.read import read

TEXT = "café\n日本\n"


def picture(kind, size=(30, 20), mode="RGB", **options):
    Image.new(mode, size, "red").save(data := io.BytesIO(), kind, **options)
    return data.getvalue()


def notebook(*cells):
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4}, indent=1)


def code(source, *outputs):
    return {"cell_type": "code", "execution_count": None, "outputs": outputs, "source": source}


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
    ],
)
def test_marks_and_line_ends_read_alike_across_chunks(data, make, use, monkeypatch):
    monkeypatch.setattr(text, "CHUNK_BYTES", 1)
    make({"a.txt": data})
    assert use(read, "a.txt").text == TEXT


def test_a_legacy_code_page_shows_what_it_can_and_names_the_argument(make, use):
    make({"a.txt": "café au lait".encode("cp1252")})
    shown, note = use(read, "a.txt").text.splitlines()
    assert shown == "caf� au lait"
    assert "not UTF-8" in note
    assert "encoding=" in note


@pytest.mark.parametrize("name", ["windows-1252", "latin-1", "cp850", "utf-16-le", "utf-8-sig"])
def test_encoding_takes_web_and_python_names(name, make, use):
    make({"a.txt": "café".encode(name)})
    assert use(read, "a.txt", encoding=name).text == "café"


@pytest.mark.parametrize("name", ["klingon", "base64", "idna", "a\0"])
def test_an_unknown_encoding_is_refused(name, use):
    with pytest.raises(TruffleError, match="Unknown encoding"):
        use(read, "a.txt", encoding=name)


def test_a_real_replacement_character_is_not_blamed_on_the_encoding(make, use):
    make({"a.txt": "�"})
    assert use(read, "a.txt").text == "�"


def test_following_the_offsets_gives_the_whole_file(make, use):
    lines = [f"line {number} {'é' * (number % 50)}" for number in range(5000)]
    make({"a.txt": "\n".join(lines)})
    seen = []
    while "[output truncated]" in (page := use(read, "a.txt", len(seen) + 1).text.split("\n"))[-1]:
        seen += page[:-1]
        assert f"offset={len(seen) + 1}." in page[-1]
    assert seen + page == lines


def test_offset_and_limit_pick_lines(make, use):
    make({"a.txt": "a\nb\nc\nd\n"})
    assert use(read, "a.txt", 2, 2).text.startswith("b\nc\n[output truncated] Lines 2-3")
    assert use(read, "a.txt", 3, 2).text == "c\nd\n"


@pytest.mark.parametrize("content", ["a\nb", "a\nb\n"])
@pytest.mark.parametrize("offset", [3, 9])
def test_an_offset_past_the_end_gives_the_length(content, offset, make, use):
    make({"a.txt": content})
    with pytest.raises(TruffleError, match="the file has 2 lines"):
        use(read, "a.txt", offset)


@pytest.mark.parametrize("arguments", [{"offset": -1}, {"limit": -1}])
def test_a_negative_count_is_refused(arguments, use):
    with pytest.raises(TruffleError, match="from 1"):
        use(read, "a.txt", **arguments)


@pytest.mark.parametrize("unit", [b"x", "é".encode(), b"\xe9 "])
def test_one_huge_line_is_capped_in_bytes_and_says_so(unit, make, use):
    make({"a.json": unit * 5_000_000})
    lines = use(read, "a.json").text.split("\n")
    assert 51_190 < len(lines[0].encode()) <= 51_200
    assert lines[-1].startswith("[output truncated] Line 1 is longer")


def test_an_empty_file_says_so(make, use):
    make({"a.txt": ""})
    assert use(read, "a.txt").text == "(The file is empty.)"


def test_a_binary_file_is_named_with_its_size(make, use):
    make({"a.bin": b"secret\0" * 1000})
    assert use(read, "a.bin").text.startswith("a.bin is a binary file of 7,000 bytes.")


IMAGES = [
    ("png", {}),
    ("jpeg", {}),
    ("jpeg", {"progressive": True}),
    ("gif", {}),
    ("webp", {}),
    ("webp", {"lossless": True}),
    ("webp", {"exif": b"Exif\0\0II"}),
]


@pytest.mark.parametrize(("kind", "options"), IMAGES)
def test_an_image_is_an_image_whatever_its_name(kind, options, make, use):
    make({"plot.png": (data := picture(kind, **options))})
    result = use(read, "plot.png")
    assert [(each.data, each.media_type) for each in result.images] == [(data, f"image/{kind}")]
    assert "30×20" in result.text


@pytest.mark.parametrize(("kind", "options"), IMAGES)
def test_half_an_image_is_refused(kind, options, make, use):
    make({"plot": picture(kind, **options)[:-9]})
    with pytest.raises(TruffleError, match="not a whole"):
        use(read, "plot")


@pytest.mark.parametrize("data", [b"", b"<html>404</html>"])
def test_an_empty_or_false_image_is_refused(data, make, use):
    make({"plot.png": data})
    with pytest.raises(TruffleError, match="not a whole"):
        use(read, "plot.png")


def test_a_photo_is_judged_by_its_own_end_and_not_by_its_thumbnails(make, use):
    photo = picture("jpeg", comment=picture("jpeg", (3, 2)))
    make({"whole.jpg": photo + b"a camera's trailer", "half.jpg": photo[:-9]})
    assert "30×20" in use(read, "whole.jpg").text
    with pytest.raises(TruffleError, match="not a whole"):
        use(read, "half.jpg")


def test_an_oversized_image_is_refused(make, use):
    make({"wide.png": picture("png", (9000, 1))})
    with pytest.raises(TruffleError, match="9000×1 pixels"):
        use(read, "wide.png")
    with pytest.raises(TruffleError, match="max_image_bytes"):
        use(read, "wide.png", max_image_bytes=50)


def test_a_notebook_of_large_plots_gives_every_source_and_no_image_data(make, use):
    plot = base64.b64encode(bytes(range(256)) * 2000).decode()
    output = {"data": {"image/png": plot, "text/plain": ["<Figure>"]}}
    inline = {"cell_type": "markdown", "source": f"![](data:image/png;base64,{plot})"}
    make({"a.ipynb": notebook(*(code([f"plot({n})"], output) for n in range(10)), inline)})
    cells = [
        f"# %% cell {n + 1} [code]\nplot({n})\n# output:\n[image/png]\n<Figure>\n"
        for n in range(10)
    ]
    assert (
        use(read, "a.ipynb").text == "".join(cells) + "# %% cell 11 [markdown]\n![]([image/png])\n"
    )


def test_long_outputs_leave_room_for_the_last_cell(make, use):
    log = {"name": "stdout", "text": ["epoch\n"] * 3000}
    make({"a.ipynb": notebook(*[code("train()", log)] * 30, code("last()"))})
    assert use(read, "a.ipynb").text.endswith("# %% cell 31 [code]\nlast()\n")


@pytest.mark.parametrize("size", [1, 7])
def test_a_cell_survives_any_chunk_boundary(size, make, use, monkeypatch):
    monkeypatch.setattr(text, "CHUNK_BYTES", size)
    source = 'x = {"é": "\\n😀"}\ny = [1]\n'
    error = {"ename": "KeyError", "evalue": "'a'", "traceback": ["\x1b[31m"]}
    make({"a.ipynb": notebook(code(source.splitlines(True), error))})
    expected = f"# %% cell 1 [code]\n{source}# output:\nKeyError\n'a'\n"
    assert use(read, "a.ipynb").text == expected


def test_a_notebook_in_format_3_reads_as_its_cells(make, use):
    cells = [
        v3.new_heading_cell("Fit", level=2),
        v3.new_text_cell("markdown", "Some\nwords"),
        v3.new_code_cell(
            "x = 1\nplot(x)",
            outputs=[
                v3.new_output("stream", output_text="a\nb\n"),
                v3.new_output("display_data", output_png="AAAA", output_text="<Figure>"),
                v3.new_output("pyerr", ename="KeyError", evalue="'a'"),
            ],
        ),
    ]
    sheets = [v3.new_worksheet(cells=cells[:1]), v3.new_worksheet(cells=cells[1:])]
    make({"a.ipynb": v3.writes_json(v3.new_notebook(worksheets=sheets))})
    assert use(read, "a.ipynb").text == (
        "# %% cell 1 [markdown]\n## Fit\n# %% cell 2 [markdown]\nSome\nwords\n"
        "# %% cell 3 [code]\nx = 1\nplot(x)\n"
        "# output:\na\nb\n[image/png]\n<Figure>\nKeyError\n'a'\n"
    )


@pytest.mark.full
def test_a_notebook_of_tens_of_megabytes_reads_to_its_last_cell(make, use):
    plot = code("plot()", {"data": {"image/png": "A" * 1_000_000}})
    make({"a.ipynb": notebook(*[plot] * 60, code("last()"))})
    assert use(read, "a.ipynb").text.endswith("# %% cell 61 [code]\nlast()\n")


def test_a_notebook_over_the_limit_is_refused_unread(make, use, after):
    make({"a.ipynb": notebook()})
    os.truncate("a.ipynb", 100 * 2**20 + 1)
    after(os, "read", lambda: pytest.fail("It was read."))
    with pytest.raises(TruffleError, match=r"over the 104,857,600 .* grep"):
        use(read, "a.ipynb")


@pytest.mark.parametrize(
    "content",
    ['{"cells": [{"sou', '{"cells": [\n<<<<<<< HEAD\n]}', "{}", "[]", '{"cells": [1]}', "[" * 9999],
    ids=lambda content: content[:16],
)
def test_a_damaged_notebook_is_shown_raw(content, make, use):
    make({"a.ipynb": content})
    assert use(read, "a.ipynb").text.startswith(f"{content}\nThis is not a valid notebook")


def test_reading_leaves_no_descriptor_open(make, use):
    make({"a.txt": "x\n" * 100_000})
    before = os.listdir("/dev/fd")
    use(read, str(Path("a.txt").absolute()))
    assert os.listdir("/dev/fd") == before


@pytest.mark.parametrize(
    ("title", "separator", "told"),
    [("", ",", "commas"), ("Sales, 2024\n\n", ";", "semicolons"), ("", "\t", "tabs")],
)
def test_large_csv_gives_its_shape_and_first_rows(make, use, title, separator, told):
    rows = [("id", "price", "note"), *((str(n), "1.5", '"a,\nb"') for n in range(5_000))]
    text = title + "".join(separator.join(row) + "\n" for row in rows)
    make({"sales.CSV": text, "sales.txt": text})
    result = use(read, "sales.CSV")
    assert result.text.startswith("".join(text.splitlines(keepends=True)[:11]) + "[")
    assert f"It has 5,001 rows of 3 columns, separated by {told}" in result.text
    assert "offset=12" in result.text
    assert result.plain == use(read, "sales.txt").text
    for page in ({"offset": 12}, {"limit": 100}):
        assert use(read, "sales.CSV", **page) == use(read, "sales.txt", **page)


def test_rows_of_a_huge_csv_are_estimated(make, use):
    make({"huge.csv": f"{'a' * 98},{'b' * 100}\n" * 50_000})
    assert "It has about 50,000 rows of 2 columns" in use(read, "huge.csv").text
