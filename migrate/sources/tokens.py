"""Quick checks on code that need only the standard library. libcst is slow to import and run."""

import ast
import functools
import io
import re
import tokenize
import warnings
from collections.abc import Iterator

from ..base import known_names, limits
from ..base.errors import FileError
from ..base.options import Options
from ..base.project_facts import ALONE, ProjectFacts

_QUOTED_NAME_OR_F_STRING = re.compile(r"""\w*['"]+[\w.]+['"]+\Z|[rR]?[fF]""")
_PYTHON_2_ERROR = re.compile("Missing paren|multiple exception types|leading zeros")
_CONVERT_SCRIPT = "pip install fissix && python -m fissix -w FILE"
_CONVERT_NOTEBOOK = 'pip install fissix jupytext && jupytext --pipe "python -m fissix -wn {}" FILE'


def tokens(text: str) -> Iterator[tokenize.TokenInfo]:
    return tokenize.generate_tokens(io.StringIO(text, newline=None).readline)


def mentions_our_names(text: str, options: Options, facts: ProjectFacts = ALONE) -> bool:
    return known_names.is_mentioned_in(text.encode(errors="replace"), options, facts)


def code_mentions_our_names(text: str, options: Options, facts: ProjectFacts = ALONE) -> bool:
    """Whether code, as opposed to comments and prose, mentions a name that a rule looks for.

    A string that holds just a name counts as code, since `getattr` takes one.
    """
    if not mentions_our_names(text, options, facts):
        return False
    try:
        seen = set()
        for word in (token.string for token in tokens(text) if _is_code(token)):
            if word not in seen and mentions_our_names(word, options, facts):
                return True
            seen.add(word)
        return False
    except (tokenize.TokenError, SyntaxError):
        return True  # Let the parser report the error, with a better message.


def check_syntax(text: str, where: str = "") -> None:
    """Raises FileError, with Python's own message, unless the text parses within the limits."""
    _check_depth(parse(text, where))


_check_depth = functools.lru_cache(maxsize=1)(limits.check_depth)


@functools.lru_cache(maxsize=1)  # Several steps ask for the same text in turn.
def _parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(text)


def parse(text: str, where: str = "") -> ast.Module:
    """Raises FileError, with Python's own message, unless the text parses.

    `where` names the cell, if the text is from a notebook.
    """
    try:
        return _parse(text)
    except SyntaxError as error:
        line = f" line {error.lineno}" if error.lineno else ""
        hint = ""
        if _PYTHON_2_ERROR.search(error.msg):
            command = _CONVERT_NOTEBOOK if where else _CONVERT_SCRIPT
            hint = f" (Python 2 code has to be converted first: {command})"
        raise FileError(f"cannot parse{where}{line}: {error.msg}{hint}") from error
    except ValueError as error:
        raise FileError(f"cannot parse{where}: {error}") from error
    # MemoryError here means that the parser's stack is full.
    except (RecursionError, MemoryError) as error:
        raise FileError(f"cannot parse{where}: {limits.TOO_DEEP}") from error


def _is_code(token: tokenize.TokenInfo) -> bool:
    if token.type == tokenize.STRING:
        return bool(_QUOTED_NAME_OR_F_STRING.match(token.string))
    return token.type not in (tokenize.COMMENT, tokenize.OP)
