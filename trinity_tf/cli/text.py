"""What the console says."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trinity_tf.runs.records import DayRecord

_SHOWN_SCENARIOS = 5


def printable(text: str) -> str:
    """Keeps control characters in users' data from reaching the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def say(text: str) -> None:
    print(printable(text), flush=True)


def day_line(record: "DayRecord") -> str:
    """Rows, the serving model's AUC and COPC on the largest scenarios, the decision and why."""
    outcome = (
        f"promoted v{record.serving_version}" if record.outcome == "promoted" else record.outcome
    )
    scenarios = [
        f"{name}: AUC {'–' if s.auc is None else f'{s.auc:.3f}'} COPC {s.copc:.2f}"
        for name, s in record.scenarios.items()
        if s.copc is not None
    ]
    head = f"{record.day} {record.rows:>9,} rows  {outcome:<12}"
    standing = [f"since released: {', '.join(record.released)}"] if record.released else []
    if record.withheld and (record.released or record.outcome != "blocked"):
        standing.insert(0, f"withheld: {', '.join(record.withheld)}")
    return " | ".join([head, *scenarios[:_SHOWN_SCENARIOS], *standing, record.reason])
