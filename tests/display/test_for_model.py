import pytest
from IPython.core.formatters import DisplayFormatter
from IPython.display import HTML, JSON, SVG, Markdown, Math

from truffle_magic.display.for_model import for_model


def told(value):
    return for_model(DisplayFormatter().format(value)[0])


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (Math("x^2"), r"$\displaystyle x^2$"),
        (Markdown("**hi**"), "**hi**"),
        (JSON({"a": [1]}), '{"a": [1]}'),
        (HTML("<style>p{}</style><p>a &lt;\n <b>b</b></p><script>c</script>d"), "a < b\nd"),
        (HTML("<table><tr><th colspan=2>a<th>b<tr><td>1<td><td>3</table>"), "a |  | b\n1 |  | 3"),
        (SVG("<svg><text>hi</text></svg>"), "[An SVG image]\n<svg><text>hi</text></svg>"),
        ([1, 2], "[1, 2]"),
    ],
)
def test_the_model_gets_what_a_display_says(value, text):
    assert told(value) == text


def test_a_huge_table_from_a_notebook_file_is_cut_at_a_row():
    rows = ["<table>", *(f"<tr><td>{n}</td><td>x</td></tr>\n" for n in range(100_000))]
    text = for_model({"text/html": rows, "text/plain": ["<Styler at 0x1f>"]}, 100)
    assert text.startswith("0 | x\n1 | x\n")
    assert text.endswith(" | x\n[output truncated]")
    assert len(text) <= 100


def test_a_malformed_chart_is_still_told():
    assert for_model({"application/vnd.plotly.v1+json": {"data": {"bdata": 1, "dtype": "f8"}}})


@pytest.mark.full
def test_the_model_gets_the_values_of_stylers_and_charts():
    import altair
    import pandas
    import plotly.express

    frame = pandas.DataFrame({"a": range(100), "b": [n / 2 for n in range(100)]})
    assert told(frame.head(2).style.format(precision=1)) == " | a | b\n0 | 0 | 0.0\n1 | 1 | 0.5"
    assert told(frame) == repr(frame)
    vega = told(altair.Chart(frame, title="Sales").mark_bar().encode(x="a", y="b"))
    figure = plotly.express.line(frame, x="a", y="b", title="Sales")
    chart = for_model(plotly.io.renderers["plotly_mimetype"].to_mimebundle(figure.to_dict()))
    assert all("Sales" in text and "100 in all" in text for text in (vega, chart))
    assert '"bar"' in vega
    assert "from 0 to 49.5" in chart
    assert len(chart) < 1000
