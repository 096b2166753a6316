import pytest

from tfnpu_migrate.sources.magics import mask


@pytest.mark.parametrize(
    ("cell", "code"),
    [
        ("%time y = out[0]", "if 1: y = out[0]"),
        ("%timeit -n 10 -r3 f(out)", "if 1:             f(out)"),
        ("y = %time f(out)", "y = 0,    f(out)"),
        ("%time for a in b: c", "a,b,c,"),
        ("%store out", "out,"),
        ("if a:\n  !echo it's {out[0]} $n (\nb", "if a:\n  out,n,                  \nb"),
        ("a, b = !ls \\\n -l\nc", "a, b = _        \nc"),
        ("out.shape??", "out,shape,"),
        ("%%time\nout\n%pwd", "0     \nout\n0"),
        ("%%R -i out\nx <- (", "i,out,"),
        ("pip install x", ""),
    ],
)
def test_masks(cell, code):
    masked = mask(cell).code
    assert (masked.rstrip(), len(masked)) == (code, len(cell))


@pytest.mark.parametrize(
    "cell",
    [
        "a = (b\n% c)",
        "a = b \\\n% c",
        "'''\n%time\n!a\n'''",
        "a = b % c  # why?",
        "a != b",
        "cd = 1",
    ],
)
def test_python_is_not_a_magic(cell):
    assert mask(cell).code == cell
