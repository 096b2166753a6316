"""Every rule's code and explanation.

`python -m tfnpu_migrate.rules.catalog FOLDER` writes them out as the pages of docs/rules/.
"""

import inspect
import sys
from pathlib import Path

from . import call_in_magic, tf2_registry
from .registry import RULES


def explanations() -> dict[str, str]:
    found = {rule.CODE: inspect.getdoc(rule) or "" for rule in RULES}
    found |= {rule.CODE: inspect.getdoc(rule) or "" for rule in tf2_registry.RULES}
    found[call_in_magic.CODE] = inspect.getdoc(call_in_magic) or ""
    return dict(sorted(found.items()))


def summaries() -> dict[str, str]:
    return {
        code: " ".join(text.partition("\n\n")[0].split()) for code, text in explanations().items()
    }


def page(code: str) -> str:
    return f"# {code}\n\n{explanations()[code]}\n"


def pages() -> dict[str, str]:
    """The content of docs/rules/, by file name."""
    rows = "".join(f"| [{code}]({code}.md) | {text} |\n" for code, text in summaries().items())
    index = f"# Rules\n\n| Code | What it finds |\n| --- | --- |\n{rows}"
    return {"README.md": index} | {f"{code}.md": page(code) for code in explanations()}


if __name__ == "__main__":
    for name, content in pages().items():
        Path(sys.argv[1], name).write_text(content, encoding="utf-8")
