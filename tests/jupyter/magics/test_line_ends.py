import pytest


@pytest.mark.parametrize("end", ["\r", "\r\n"])
@pytest.mark.parametrize(
    "cell",
    [
        "%%shell\n# A comment\necho $((600 * 707))",
        "%%time\n%%shell\n# A comment\necho $((600 * 707))\n",
        pytest.param("%%job\n# A comment\nprint(600 * 707)", marks=pytest.mark.full),
    ],
)
def test_cell_runs_whatever_its_line_ends(kernel, cell, end):
    assert "424200" in kernel.run(cell.replace("\n", end)).text
    first, _, rest = cell.partition("\n")
    assert "424200" in kernel.run(f"{first}\n" + rest.replace("\n", end)).text
