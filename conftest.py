"""Keep --doctest-modules from importing the tests' helpers, some of which need one stack."""

from pathlib import Path

collect_ignore = [
    str(path)
    for path in (Path(__file__).parent / "tests").rglob("*.py")
    if not path.name.startswith(("test_", "__init__"))
]
