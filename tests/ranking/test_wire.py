"""The quick ways through a request and a response equal the plain ones."""

import time

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from trinity_tf.serving.lanes import Lanes
from trinity_tf.serving.ranking import ranking_pb2, responses, values
from trinity_tf.serving.ranking.grpc_api import fill

UUID = "123e4567-e89b-12d3-a456-426614174000"
PIECES = [*"017.,eE+- \n\0[]{}aé", "null", "NaN", "True", "<NA>", "\\N", UUID, UUID.upper()]
IDS = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)


@settings(max_examples=400)
@given(st.lists(IDS, max_size=2))
@example(["1e-5"])
@example(["1.0"])
@example(["1,5E+20"])
@example(["a ", "b"])
@example(["x" * 1025])
def test_ids_that_are_called_plain_need_no_spelling(ids):
    if values.are_plain(ids):
        assert [values.text(one, "id") for one in ids] == ids


def test_ordinary_ids_are_called_plain():
    assert values.are_plain(["i901", "41", "", UUID, "Top stories", "sku:A-7/b"])


@pytest.mark.parametrize("size", [0, 1, 32, 5000])
def test_arrays_fill_a_message_as_lists_would(size):
    scores, flags = np.linspace(-1, 1, 2 * size)[::2], np.arange(size) % 3 == 0
    filled = ranking_pb2.Slate()
    fill(filled, {"score": scores, "exploring": flags, "outcomes": {"like": {"values": scores}}})
    like = ranking_pb2.Column(values=scores.tolist())
    plain = ranking_pb2.Slate(
        score=scores.tolist(), exploring=flags.tolist(), outcomes={"like": like}
    )
    assert filled == plain


def test_old_counts_are_warned_of_unless_they_were_asked_for():
    then, now = 1_709_510_400 * 10**9, time.time_ns()
    (warning,) = responses.time_warnings(then, 0, now)
    assert "as of 2024-03-04 00:00 UTC and not now" in warning
    assert responses.time_warnings(then, then, now) == responses.time_warnings(now, 0, now) == []


def test_background_work_waits_for_urgent_calls_but_not_for_ever():
    with Lanes() as lanes:
        lanes.in_background(lambda: time.sleep(0.03)).result()
        with lanes.reads.place():
            started = time.monotonic()
            lanes.in_background(lambda: None).result(10)
            assert time.monotonic() - started >= 9 * 0.03
