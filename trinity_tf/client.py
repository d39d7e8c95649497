"""A small client for the ranking service. It imports gRPC and protobuf, and not TensorFlow."""

import math
import threading
import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from types import EllipsisType, MappingProxyType
from typing import Any, NamedTuple, Self

import grpc

from trinity_tf.serving.ranking import ranking_pb2, ranking_pb2_grpc, sending
from trinity_tf.serving.ranking.sending import Name, Time

_CONNECTIONS = 8


class _Scores(NamedTuple):
    item_id: str
    score: float
    p_click: float
    p_satisfied: float
    expected_seconds: float | None
    exploring: bool


class Item(_Scores):
    """Unpacks into the six fields above. `outcomes` has the probability of each reaction."""

    outcomes: Mapping[str, float] = MappingProxyType({})

    def __repr__(self) -> str:
        fields = super().__repr__()
        return f"{fields[:-1]}, outcomes={self.outcomes})" if self.outcomes else fields


class _Slate(NamedTuple):
    items: list[Item]  # Best first.
    dropped: Sequence[Any]  # Each with item_id, p_satisfied, mean and deviation.
    model_version: int
    counts: dict[str, dict[str, int]]


class Slate(_Slate):
    """Unpacks into the four fields above."""

    retired: Sequence[str] = ()  # Candidates that were left out.
    explored: Sequence[str] = ()  # The items that the pool added,
    pool_size = 0  # of this many that the user could have been given.
    as_of_ns = 0  # The time that the counts are as of.
    unknown_scenario = False  # To the model that ranked,
    unknown_attributes: Sequence[str] = ()  # and so are these of the request's.
    warnings: Sequence[str] = ()


class Audience(list):
    """The best users, each with user_id, p_satisfied and p_click."""

    def __init__(self, response: Any) -> None:
        super().__init__(response.users)
        self.scenario: str = response.scenario
        self.model_version: int = response.model_version
        self.searched: int = response.searched
        self.incomplete: bool = response.incomplete  # Time ran out before the users did.
        self.as_of_ns: int = response.as_of_ns


class RankingWarning(UserWarning):
    """A call succeeded, though not quite as its caller may think."""


def impression(
    event_id: Name,
    timestamp: Time,
    user_id: Name,
    item_id: Name,
    scenario: Name,
    card_type: Name = "",
    request_id: Name = "",
    position: int | None = None,
    variant: Name = "",
    score: float | None = None,
    **attributes: object,
) -> Any:
    """`variant` is the arm of an A/B test that served it, and `score` is what it scored."""
    return ranking_pb2.Impression(
        event_id=sending.label(event_id),
        timestamp_ns=sending.nanoseconds(timestamp),
        user_id=sending.label(user_id),
        item_id=sending.label(item_id),
        scenario=sending.label(scenario),
        card_type=sending.label(card_type),
        request_id=sending.label(request_id),
        position=None if position is None else sending.slot(position),
        variant=sending.label(variant),
        score=None if score is None or math.isnan(score) else score,
        attributes=sending.texts(attributes) if attributes else None,
    )


def outcome(
    event_id: Name,
    click: bool | EllipsisType = ...,
    click_timestamp: Time | None = None,
    duration_s: float | None = None,
    **reactions: Any,
) -> Any:
    """Reactions are named as in the log: `like=True`, and if it is known, `like_timestamp=`.

    An outcome is a click by default, unless it names a reaction: a `hide` is no click.
    """
    if click is ...:
        click = not reactions or click_timestamp is not None
    return ranking_pb2.Outcome(
        event_id=sending.label(event_id),
        click=click,
        click_timestamp_ns=sending.nanoseconds(click_timestamp),
        duration_s=duration_s,
        reactions=sending.reactions(reactions) if reactions else None,
    )


class Client:
    """Failures raise `grpc.RpcError`. `ca` is the certificate to trust, and turns TLS on.

    Threads may share a client. Calls that overlap go over separate connections, because a
    connection reaches only one of a server's workers.
    """

    def __init__(
        self,
        address: str = "127.0.0.1:8500",
        *,
        token: str | None = None,
        ca: str | Path | None = None,
        timeout: float = 30,
    ) -> None:
        options = [
            ("grpc.max_receive_message_length", -1),
            ("grpc.max_reconnect_backoff_ms", 1000),
            ("grpc.use_local_subchannel_pool", 1),  # Or all channels would share one connection.
        ]
        if ca:
            credentials = grpc.ssl_channel_credentials(Path(ca).read_bytes())
            connect = partial(grpc.secure_channel, address, credentials, options)
        else:
            connect = partial(grpc.insecure_channel, address, options)
        self._channels = [connect() for _ in range(_CONNECTIONS)]  # Each connects on first use.
        self._stubs = [ranking_pb2_grpc.RankingStub(channel) for channel in self._channels]
        self._in_flight, self._choosing = [0] * _CONNECTIONS, threading.Lock()
        metadata = [("authorization", f"Bearer {token}")] if token else None
        self._options = {"timeout": timeout, "metadata": metadata}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for channel in self._channels:
            channel.close()

    def record(self, impressions: Iterable[Any] = (), outcomes: Iterable[Any] = ()) -> list[Any]:
        """Returns the impressions that were left out, each with index, event_id and reason."""
        request = ranking_pb2.RecordRequest(impressions=impressions, outcomes=outcomes)
        refused = self._call("Record", request).refused[:]
        if refused:
            _warn([f"Record left out some impressions: {refused[0].reason}"])
        return refused

    def upsert(
        self,
        *,
        users: Mapping[Name, Mapping[str, object]] = {},
        items: Mapping[Name, Mapping[str, object]] = {},
        retired: Iterable[Name] = (),
    ) -> None:
        """Merges attributes, by id; None removes one. An item's may hold `card_type`."""
        request = ranking_pb2.UpsertRequest(
            users=[
                {"user_id": sending.label(n), "attributes": sending.texts(user)}
                for n, user in users.items()
            ],
            items=[
                {"item_id": sending.label(n), **sending.details(item)} for n, item in items.items()
            ],
            retired=_labels(retired, "retired"),
        )
        self._call("Upsert", request)

    def rank(
        self,
        user_id: Name,
        scenario: Name,
        item_ids: Iterable[Name] = (),
        *,
        top: int | None = None,
        explore: int = 0,
        card_types: Iterable[Name] = (),
        exclude: Iterable[Name] = (),
        user: Mapping[str, object] = {},
        items: Mapping[Name, Mapping[str, object]] = {},
        context: Mapping[str, object] = {},
        as_of: Time | None = None,
        with_counts: bool = False,
        model_version: int | None = None,
    ) -> Slate:
        """With no `item_ids`, it ranks the live catalogue. `explore` adds up to so many new items.

        `user` and `items` (by id) override stored attributes; an item's may hold `card_type`.
        """
        request = ranking_pb2.RankRequest(
            user_id=sending.label(user_id),
            scenario=sending.label(scenario),
            item_ids=[one if type(one) is str else sending.label(one) for one in item_ids],
            user_attributes=sending.texts(user),
            items={
                sending.label(n): ranking_pb2.ItemDetails(**sending.details(one))
                for n, one in items.items()
            },
            as_of_ns=sending.nanoseconds(as_of),
            with_counts=with_counts,
            context=sending.texts(context),
            model_version=model_version,
            top=top,
            explore=explore,
            card_types=_labels(card_types, "card_types"),
            exclude=_labels(exclude, "exclude"),
        )
        response = self._call("Rank", request)
        counts = {item_id: dict(counts.cells) for item_id, counts in response.counts.items()}
        slate = Slate(_items(response.slate), response.dropped, response.model_version, counts)
        slate.retired, slate.as_of_ns = response.retired[:], response.as_of_ns
        slate.explored, slate.pool_size = response.explored[:], response.pool_size
        slate.unknown_scenario = response.unknown_scenario
        slate.unknown_attributes = response.unknown_attributes[:]
        slate.warnings = response.warnings[:]
        _warn(slate.warnings)
        return slate

    def audience(
        self,
        item_id: Name,
        top: int = 10,
        *,
        scenario: Name = "",
        item: Mapping[str, object] = {},
        context: Mapping[str, object] = {},
        as_of: Time | None = None,
        max_seconds: float | None = None,
    ) -> Audience:
        """Searches for `max_seconds` at most, and stops short of the client's timeout."""
        request = ranking_pb2.AudienceRequest(
            item_id=sending.label(item_id),
            item=sending.details(item),
            scenario=sending.label(scenario),
            top=top,
            context=sending.texts(context),
            as_of_ns=sending.nanoseconds(as_of),
            max_seconds=max_seconds,
        )
        response = self._call("Audience", request)
        _warn(response.warnings)
        return Audience(response)

    def _call(self, method: str, request: Any) -> Any:
        with self._choosing:
            chosen = self._in_flight.index(min(self._in_flight))
            self._in_flight[chosen] += 1
        try:
            return getattr(self._stubs[chosen], method)(request, **self._options)
        finally:
            with self._choosing:
                self._in_flight[chosen] -= 1


def _labels(given: Iterable[Name], name: str) -> list[str]:
    if isinstance(given, str | bytes):
        raise ValueError(f"{name} must be a list, such as [{given!r}]")
    return [*map(sending.label, given)]


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, RankingWarning, stacklevel=3)


def _items(slate: Any) -> list[Item]:
    item_ids = slate.item_ids[:]
    seconds = slate.expected_seconds[:] or [None] * len(item_ids)
    scores = slate.score[:], slate.p_click[:], slate.p_satisfied[:], seconds
    rows = zip(item_ids, *scores, slate.exploring[:], strict=True)
    items = [*map(_as_item, rows)]
    if slate.outcomes:
        outcomes = {name: slate.outcomes[name].values[:] for name in sorted(slate.outcomes)}
        for position, item in enumerate(items):
            item.outcomes = {name: column[position] for name, column in outcomes.items()}
    return items


_as_item: Any = partial(tuple.__new__, Item)  # `Item._make`, with no Python call for each.
