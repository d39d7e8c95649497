"""What a model predicts, as far as code without TensorFlow needs to know."""

from typing import Any

CLICK = "click"
DURATION = "duration"

STEADY = "p_steady"  # `p_click` without the shift that follows the live rate.


def time_column(outcome: str) -> str:
    """The optional column that says when a click or a reaction happened."""
    return f"{outcome}_timestamp"


def is_satisfied(clicked: Any, seconds: Any, after_s: float | None) -> Any:
    """A click that lasted longer than `after_s`, or any click where that is None.

    Takes NumPy arrays, in which an unknown duration is NaN and doesn't satisfy, or Polars values,
    in which it is null and leaves a click's satisfaction unknown.
    """
    return clicked if after_s is None else clicked & (seconds > after_s)
