"""Where the benchmarks work, and how they print."""

from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

WORK = Path(__file__).parent / ".work"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, each row as soon as it is known."""
    print(f"\n{title}\n")
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
