import pytest

from truffle_magic.jobs.python.names import names_in


@pytest.mark.parametrize(
    ("code", "reads"),
    [
        ("m = M(); m.fit(X)", "M X"),
        ("x += 1; del y", "x y"),
        ("for i in r:\n  y = f(i)\n  g(y)\n  break\nh(y)", "r f g h y"),
        ("if a: x = 1\nelse: x = 2\nx", "a"),
        ("if a: x = 1\nx", "a x"),
        ("with o() as f: f.read()", "o"),
        ("try: x = f()\nexcept E as e: x = e\nx", "f E"),
        ("[n * k for n in rows]", "k rows"),
        ("def f(n): return f(n) + rate\nf(1)", "rate"),
        ("import a.b as c, d.e\nc(d)", ""),
        ("match v:\n  case P(x) if x > k: x", "v P k"),
        ("y = await f()", "f"),
        ("d[k] = 1", "d k"),
    ],
)
def test_a_cell_reads_only_what_it_has_not_assigned(code, reads):
    assert names_in(code).reads == set(reads.split())


def test_strings_count_only_where_they_may_be_code():
    assert names_in("df.query('price > @limit')").in_text == {"limit"}
    assert "fit" in names_in("get_ipython().run_line_magic('time', 'fit(X)')").in_text
