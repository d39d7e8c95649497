from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Impression(_message.Message):
    __slots__ = ("event_id", "timestamp_ns", "user_id", "item_id", "scenario", "card_type", "request_id", "attributes", "position", "variant", "score")
    class AttributesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    EVENT_ID_FIELD_NUMBER: _ClassVar[int]
    TIMESTAMP_NS_FIELD_NUMBER: _ClassVar[int]
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    ITEM_ID_FIELD_NUMBER: _ClassVar[int]
    SCENARIO_FIELD_NUMBER: _ClassVar[int]
    CARD_TYPE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    VARIANT_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    event_id: str
    timestamp_ns: int
    user_id: str
    item_id: str
    scenario: str
    card_type: str
    request_id: str
    attributes: _containers.ScalarMap[str, str]
    position: int
    variant: str
    score: float
    def __init__(self, event_id: _Optional[str] = ..., timestamp_ns: _Optional[int] = ..., user_id: _Optional[str] = ..., item_id: _Optional[str] = ..., scenario: _Optional[str] = ..., card_type: _Optional[str] = ..., request_id: _Optional[str] = ..., attributes: _Optional[_Mapping[str, str]] = ..., position: _Optional[int] = ..., variant: _Optional[str] = ..., score: _Optional[float] = ...) -> None: ...

class Outcome(_message.Message):
    __slots__ = ("event_id", "click", "click_timestamp_ns", "duration_s", "reactions")
    class ReactionsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    EVENT_ID_FIELD_NUMBER: _ClassVar[int]
    CLICK_FIELD_NUMBER: _ClassVar[int]
    CLICK_TIMESTAMP_NS_FIELD_NUMBER: _ClassVar[int]
    DURATION_S_FIELD_NUMBER: _ClassVar[int]
    REACTIONS_FIELD_NUMBER: _ClassVar[int]
    event_id: str
    click: bool
    click_timestamp_ns: int
    duration_s: float
    reactions: _containers.ScalarMap[str, int]
    def __init__(self, event_id: _Optional[str] = ..., click: bool = ..., click_timestamp_ns: _Optional[int] = ..., duration_s: _Optional[float] = ..., reactions: _Optional[_Mapping[str, int]] = ...) -> None: ...

class RecordRequest(_message.Message):
    __slots__ = ("impressions", "outcomes")
    IMPRESSIONS_FIELD_NUMBER: _ClassVar[int]
    OUTCOMES_FIELD_NUMBER: _ClassVar[int]
    impressions: _containers.RepeatedCompositeFieldContainer[Impression]
    outcomes: _containers.RepeatedCompositeFieldContainer[Outcome]
    def __init__(self, impressions: _Optional[_Iterable[_Union[Impression, _Mapping]]] = ..., outcomes: _Optional[_Iterable[_Union[Outcome, _Mapping]]] = ...) -> None: ...

class Refused(_message.Message):
    __slots__ = ("index", "event_id", "reason")
    INDEX_FIELD_NUMBER: _ClassVar[int]
    EVENT_ID_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    index: int
    event_id: str
    reason: str
    def __init__(self, index: _Optional[int] = ..., event_id: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...

class RecordResponse(_message.Message):
    __slots__ = ("refused",)
    REFUSED_FIELD_NUMBER: _ClassVar[int]
    refused: _containers.RepeatedCompositeFieldContainer[Refused]
    def __init__(self, refused: _Optional[_Iterable[_Union[Refused, _Mapping]]] = ...) -> None: ...

class UserUpdate(_message.Message):
    __slots__ = ("user_id", "attributes")
    class AttributesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    user_id: str
    attributes: _containers.ScalarMap[str, str]
    def __init__(self, user_id: _Optional[str] = ..., attributes: _Optional[_Mapping[str, str]] = ...) -> None: ...

class ItemUpdate(_message.Message):
    __slots__ = ("item_id", "card_type", "attributes")
    class AttributesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ITEM_ID_FIELD_NUMBER: _ClassVar[int]
    CARD_TYPE_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    item_id: str
    card_type: str
    attributes: _containers.ScalarMap[str, str]
    def __init__(self, item_id: _Optional[str] = ..., card_type: _Optional[str] = ..., attributes: _Optional[_Mapping[str, str]] = ...) -> None: ...

class UpsertRequest(_message.Message):
    __slots__ = ("users", "items", "retired")
    USERS_FIELD_NUMBER: _ClassVar[int]
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    RETIRED_FIELD_NUMBER: _ClassVar[int]
    users: _containers.RepeatedCompositeFieldContainer[UserUpdate]
    items: _containers.RepeatedCompositeFieldContainer[ItemUpdate]
    retired: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, users: _Optional[_Iterable[_Union[UserUpdate, _Mapping]]] = ..., items: _Optional[_Iterable[_Union[ItemUpdate, _Mapping]]] = ..., retired: _Optional[_Iterable[str]] = ...) -> None: ...

class UpsertResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ItemDetails(_message.Message):
    __slots__ = ("card_type", "attributes")
    class AttributesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    CARD_TYPE_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    card_type: str
    attributes: _containers.ScalarMap[str, str]
    def __init__(self, card_type: _Optional[str] = ..., attributes: _Optional[_Mapping[str, str]] = ...) -> None: ...

class RankRequest(_message.Message):
    __slots__ = ("user_id", "scenario", "item_ids", "user_attributes", "items", "as_of_ns", "with_counts", "context", "model_version", "top", "explore", "card_types", "exclude")
    class UserAttributesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class ItemsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: ItemDetails
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[ItemDetails, _Mapping]] = ...) -> None: ...
    class ContextEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    SCENARIO_FIELD_NUMBER: _ClassVar[int]
    ITEM_IDS_FIELD_NUMBER: _ClassVar[int]
    USER_ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    AS_OF_NS_FIELD_NUMBER: _ClassVar[int]
    WITH_COUNTS_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    TOP_FIELD_NUMBER: _ClassVar[int]
    EXPLORE_FIELD_NUMBER: _ClassVar[int]
    CARD_TYPES_FIELD_NUMBER: _ClassVar[int]
    EXCLUDE_FIELD_NUMBER: _ClassVar[int]
    user_id: str
    scenario: str
    item_ids: _containers.RepeatedScalarFieldContainer[str]
    user_attributes: _containers.ScalarMap[str, str]
    items: _containers.MessageMap[str, ItemDetails]
    as_of_ns: int
    with_counts: bool
    context: _containers.ScalarMap[str, str]
    model_version: int
    top: int
    explore: int
    card_types: _containers.RepeatedScalarFieldContainer[str]
    exclude: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, user_id: _Optional[str] = ..., scenario: _Optional[str] = ..., item_ids: _Optional[_Iterable[str]] = ..., user_attributes: _Optional[_Mapping[str, str]] = ..., items: _Optional[_Mapping[str, ItemDetails]] = ..., as_of_ns: _Optional[int] = ..., with_counts: bool = ..., context: _Optional[_Mapping[str, str]] = ..., model_version: _Optional[int] = ..., top: _Optional[int] = ..., explore: _Optional[int] = ..., card_types: _Optional[_Iterable[str]] = ..., exclude: _Optional[_Iterable[str]] = ...) -> None: ...

class Column(_message.Message):
    __slots__ = ("values",)
    VALUES_FIELD_NUMBER: _ClassVar[int]
    values: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, values: _Optional[_Iterable[float]] = ...) -> None: ...

class Slate(_message.Message):
    __slots__ = ("item_ids", "score", "p_click", "p_satisfied", "expected_seconds", "exploring", "outcomes")
    class OutcomesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Column
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Column, _Mapping]] = ...) -> None: ...
    ITEM_IDS_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    P_CLICK_FIELD_NUMBER: _ClassVar[int]
    P_SATISFIED_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_SECONDS_FIELD_NUMBER: _ClassVar[int]
    EXPLORING_FIELD_NUMBER: _ClassVar[int]
    OUTCOMES_FIELD_NUMBER: _ClassVar[int]
    item_ids: _containers.RepeatedScalarFieldContainer[str]
    score: _containers.RepeatedScalarFieldContainer[float]
    p_click: _containers.RepeatedScalarFieldContainer[float]
    p_satisfied: _containers.RepeatedScalarFieldContainer[float]
    expected_seconds: _containers.RepeatedScalarFieldContainer[float]
    exploring: _containers.RepeatedScalarFieldContainer[bool]
    outcomes: _containers.MessageMap[str, Column]
    def __init__(self, item_ids: _Optional[_Iterable[str]] = ..., score: _Optional[_Iterable[float]] = ..., p_click: _Optional[_Iterable[float]] = ..., p_satisfied: _Optional[_Iterable[float]] = ..., expected_seconds: _Optional[_Iterable[float]] = ..., exploring: _Optional[_Iterable[bool]] = ..., outcomes: _Optional[_Mapping[str, Column]] = ...) -> None: ...

class Dropped(_message.Message):
    __slots__ = ("item_id", "p_satisfied", "mean", "deviation")
    ITEM_ID_FIELD_NUMBER: _ClassVar[int]
    P_SATISFIED_FIELD_NUMBER: _ClassVar[int]
    MEAN_FIELD_NUMBER: _ClassVar[int]
    DEVIATION_FIELD_NUMBER: _ClassVar[int]
    item_id: str
    p_satisfied: float
    mean: float
    deviation: float
    def __init__(self, item_id: _Optional[str] = ..., p_satisfied: _Optional[float] = ..., mean: _Optional[float] = ..., deviation: _Optional[float] = ...) -> None: ...

class Counts(_message.Message):
    __slots__ = ("cells",)
    class CellsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    CELLS_FIELD_NUMBER: _ClassVar[int]
    cells: _containers.ScalarMap[str, int]
    def __init__(self, cells: _Optional[_Mapping[str, int]] = ...) -> None: ...

class RankResponse(_message.Message):
    __slots__ = ("slate", "dropped", "model_version", "counts", "retired", "as_of_ns", "unknown_scenario", "unknown_attributes", "warnings", "explored", "pool_size")
    class CountsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Counts
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Counts, _Mapping]] = ...) -> None: ...
    SLATE_FIELD_NUMBER: _ClassVar[int]
    DROPPED_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    RETIRED_FIELD_NUMBER: _ClassVar[int]
    AS_OF_NS_FIELD_NUMBER: _ClassVar[int]
    UNKNOWN_SCENARIO_FIELD_NUMBER: _ClassVar[int]
    UNKNOWN_ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    EXPLORED_FIELD_NUMBER: _ClassVar[int]
    POOL_SIZE_FIELD_NUMBER: _ClassVar[int]
    slate: Slate
    dropped: _containers.RepeatedCompositeFieldContainer[Dropped]
    model_version: int
    counts: _containers.MessageMap[str, Counts]
    retired: _containers.RepeatedScalarFieldContainer[str]
    as_of_ns: int
    unknown_scenario: bool
    unknown_attributes: _containers.RepeatedScalarFieldContainer[str]
    warnings: _containers.RepeatedScalarFieldContainer[str]
    explored: _containers.RepeatedScalarFieldContainer[str]
    pool_size: int
    def __init__(self, slate: _Optional[_Union[Slate, _Mapping]] = ..., dropped: _Optional[_Iterable[_Union[Dropped, _Mapping]]] = ..., model_version: _Optional[int] = ..., counts: _Optional[_Mapping[str, Counts]] = ..., retired: _Optional[_Iterable[str]] = ..., as_of_ns: _Optional[int] = ..., unknown_scenario: bool = ..., unknown_attributes: _Optional[_Iterable[str]] = ..., warnings: _Optional[_Iterable[str]] = ..., explored: _Optional[_Iterable[str]] = ..., pool_size: _Optional[int] = ...) -> None: ...

class AudienceRequest(_message.Message):
    __slots__ = ("item_id", "item", "scenario", "top", "as_of_ns", "context", "max_seconds")
    class ContextEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ITEM_ID_FIELD_NUMBER: _ClassVar[int]
    ITEM_FIELD_NUMBER: _ClassVar[int]
    SCENARIO_FIELD_NUMBER: _ClassVar[int]
    TOP_FIELD_NUMBER: _ClassVar[int]
    AS_OF_NS_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    MAX_SECONDS_FIELD_NUMBER: _ClassVar[int]
    item_id: str
    item: ItemDetails
    scenario: str
    top: int
    as_of_ns: int
    context: _containers.ScalarMap[str, str]
    max_seconds: float
    def __init__(self, item_id: _Optional[str] = ..., item: _Optional[_Union[ItemDetails, _Mapping]] = ..., scenario: _Optional[str] = ..., top: _Optional[int] = ..., as_of_ns: _Optional[int] = ..., context: _Optional[_Mapping[str, str]] = ..., max_seconds: _Optional[float] = ...) -> None: ...

class AudienceMember(_message.Message):
    __slots__ = ("user_id", "p_satisfied", "p_click")
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    P_SATISFIED_FIELD_NUMBER: _ClassVar[int]
    P_CLICK_FIELD_NUMBER: _ClassVar[int]
    user_id: str
    p_satisfied: float
    p_click: float
    def __init__(self, user_id: _Optional[str] = ..., p_satisfied: _Optional[float] = ..., p_click: _Optional[float] = ...) -> None: ...

class AudienceResponse(_message.Message):
    __slots__ = ("users", "scenario", "model_version", "searched", "incomplete", "as_of_ns", "warnings")
    USERS_FIELD_NUMBER: _ClassVar[int]
    SCENARIO_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    SEARCHED_FIELD_NUMBER: _ClassVar[int]
    INCOMPLETE_FIELD_NUMBER: _ClassVar[int]
    AS_OF_NS_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    users: _containers.RepeatedCompositeFieldContainer[AudienceMember]
    scenario: str
    model_version: int
    searched: int
    incomplete: bool
    as_of_ns: int
    warnings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, users: _Optional[_Iterable[_Union[AudienceMember, _Mapping]]] = ..., scenario: _Optional[str] = ..., model_version: _Optional[int] = ..., searched: _Optional[int] = ..., incomplete: bool = ..., as_of_ns: _Optional[int] = ..., warnings: _Optional[_Iterable[str]] = ...) -> None: ...
