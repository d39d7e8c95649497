"""A small client for the ranking service. It imports gRPC and protobuf, and not TensorFlow."""

import datetime as dt
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import grpc

from trinity_tf.schema.spelling import spell
from trinity_tf.serving.ranking import ranking_pb2, ranking_pb2_grpc

Name = Any  # An id or a label: text, a number, a UUID or bytes. None is a guest's `user_id`.
Time = dt.datetime | int  # With a time zone, or nanoseconds since 1970.

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


class Item(NamedTuple):
    item_id: str
    score: float
    p_click: float
    p_satisfied: float
    expected_seconds: float | None
    exploring: bool


class Slate(NamedTuple):
    items: list[Item]  # Best first.
    dropped: Sequence[Any]  # Each with item_id, p_satisfied, mean and deviation.
    model_version: int
    counts: dict[str, dict[str, int]]


def impression(
    event_id: Name,
    timestamp: Time,
    user_id: Name,
    item_id: Name,
    scenario: Name,
    card_type: Name = "",
    request_id: Name = "",
    **attributes: object,
) -> Any:
    return ranking_pb2.Impression(
        event_id=_name(event_id),
        timestamp_ns=_nanoseconds(timestamp),
        user_id=_name(user_id),
        item_id=_name(item_id),
        scenario=_name(scenario),
        card_type=_name(card_type),
        request_id=_name(request_id),
        attributes=_texts(attributes),
    )


def outcome(
    event_id: Name,
    click: bool = True,
    click_timestamp: Time | None = None,
    duration_s: float | None = None,
) -> Any:
    return ranking_pb2.Outcome(
        event_id=_name(event_id),
        click=click,
        click_timestamp_ns=_nanoseconds(click_timestamp),
        duration_s=duration_s,
    )


class Client:
    """Failures raise `grpc.RpcError`. `ca` is the certificate to trust, and turns TLS on."""

    def __init__(
        self,
        address: str = "127.0.0.1:8500",
        *,
        token: str | None = None,
        ca: str | Path | None = None,
        timeout: float = 30,
    ) -> None:
        options = [("grpc.max_receive_message_length", -1), ("grpc.max_reconnect_backoff_ms", 1000)]
        if ca:
            credentials = grpc.ssl_channel_credentials(Path(ca).read_bytes())
            self._channel = grpc.secure_channel(address, credentials, options)
        else:
            self._channel = grpc.insecure_channel(address, options)
        self._stub = ranking_pb2_grpc.RankingStub(self._channel)
        metadata = [("authorization", f"Bearer {token}")] if token else None
        self._call = {"timeout": timeout, "metadata": metadata}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._channel.close()

    def record(self, impressions: Iterable[Any] = (), outcomes: Iterable[Any] = ()) -> None:
        self._stub.Record(
            ranking_pb2.RecordRequest(impressions=impressions, outcomes=outcomes), **self._call
        )

    def rank(
        self,
        user_id: Name,
        scenario: Name,
        item_ids: Iterable[Name],
        *,
        user: Mapping[str, object] = {},
        items: Mapping[Name, Mapping[str, object]] = {},
        as_of: Time | None = None,
        with_counts: bool = False,
    ) -> Slate:
        """`user` and `items` (by id) override stored attributes; an item's may hold `card_type`."""
        request = ranking_pb2.RankRequest(
            user_id=_name(user_id),
            scenario=_name(scenario),
            item_ids=map(_name, item_ids),
            user_attributes=_texts(user),
            items={_name(item_id): _details(item) for item_id, item in items.items()},
            as_of_ns=_nanoseconds(as_of),
            with_counts=with_counts,
        )
        response = self._stub.Rank(request, **self._call)
        slate = response.slate
        seconds = slate.expected_seconds or [None] * len(slate.item_ids)
        columns = (
            slate.item_ids,
            slate.score,
            slate.p_click,
            slate.p_satisfied,
            seconds,
            slate.exploring,
        )
        counts = {item_id: dict(counts.cells) for item_id, counts in response.counts.items()}
        rows = [*map(Item._make, zip(*(column[:] for column in columns), strict=True))]
        return Slate(rows, response.dropped, response.model_version, counts)

    def audience(
        self,
        item_id: Name,
        top: int = 10,
        *,
        scenario: Name = "",
        item: Mapping[str, object] = {},
        as_of: Time | None = None,
    ) -> Sequence[Any]:
        """The best users, each with user_id, p_satisfied and p_click."""
        request = ranking_pb2.AudienceRequest(
            item_id=_name(item_id),
            item=_details(item),
            scenario=_name(scenario),
            top=top,
            as_of_ns=_nanoseconds(as_of),
        )
        return self._stub.Audience(request, **self._call).users


def _nanoseconds(time: Time | None) -> int:
    if not isinstance(time, dt.datetime):
        return time or 0
    if time.tzinfo is None:
        raise ValueError(f"{time} has no time zone")
    # A pandas Timestamp is a datetime with nanoseconds too.
    return (time - _EPOCH) // dt.timedelta(microseconds=1) * 1000 + getattr(time, "nanosecond", 0)


def _name(value: Name) -> str:
    """Text goes as it is, so that an answer names items as the caller did."""
    return value if isinstance(value, str) else spell(value)


def _texts(values: Mapping[str, object]) -> dict[str, str]:
    return {name: _name(value) for name, value in values.items()}


def _details(item: Mapping[str, object]) -> Any:
    attributes = _texts(item)
    return ranking_pb2.ItemDetails(card_type=attributes.pop("card_type", ""), attributes=attributes)
