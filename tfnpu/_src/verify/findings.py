"""What the script's process tells the command: one line of JSON for each finding."""

from __future__ import annotations

import dataclasses
import json
from pathlib import Path
from typing import NamedTuple

NUMBERS_DIFFER = "the numbers are further apart than rounding explains"
# In a graph, these call the cell for its first two steps and repeat what the second call built.
TRACING_ENGINES = ("loop", "fused", "xla", "native", "ascend")


class Site(NamedTuple):
    """A call in the user's code. One line that runs several kinds of cell is several sites."""

    file: str
    line: int
    cell: str = ""


@dataclasses.dataclass(frozen=True)
class Finding:
    """One fact about a site. With no other field set, it says that the site exists.

    Attributes:
        engine: An engine that the script's own call used.
        largest: One run's largest differences, in "outputs", "states" and "gradients".
        agreed: Whether that run was compared in full, and agreed.
        eager: Whether that run was eager.
        difference: How the two forms differ, or the likely cause.
        python_state: A value in Python that the two forms leave different. It is the likely cause
            if their numbers differ, and otherwise a note.
        unchecked: Why a run of the site was not compared.
        note: A limit of the comparison.
    """

    site: Site
    engine: str = ""
    largest: dict[str, float] = dataclasses.field(default_factory=dict)
    agreed: bool = False
    eager: bool = False
    difference: str = ""
    python_state: str = ""
    unchecked: str = ""
    note: str = ""


def append(log: Path, finding: Finding) -> None:
    # Opened each time, so that nothing is lost however the process ends.
    with log.open("a", encoding="utf-8") as file:
        file.write(json.dumps(dataclasses.asdict(finding)) + "\n")


def read(log: Path) -> list[Finding]:
    records = map(json.loads, log.read_text(encoding="utf-8").splitlines())
    return [Finding(**{**record, "site": Site(*record["site"])}) for record in records]
