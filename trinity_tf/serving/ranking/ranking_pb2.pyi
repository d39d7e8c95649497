from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Impression(_message.Message):
    __slots__ = ("event_id", "timestamp_ns", "user_id", "item_id", "scenario", "card_type", "request_id", "attributes")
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
    event_id: str
    timestamp_ns: int
    user_id: str
    item_id: str
    scenario: str
    card_type: str
    request_id: str
    attributes: _containers.ScalarMap[str, str]
    def __init__(self, event_id: _Optional[str] = ..., timestamp_ns: _Optional[int] = ..., user_id: _Optional[str] = ..., item_id: _Optional[str] = ..., scenario: _Optional[str] = ..., card_type: _Optional[str] = ..., request_id: _Optional[str] = ..., attributes: _Optional[_Mapping[str, str]] = ...) -> None: ...

class Outcome(_message.Message):
    __slots__ = ("event_id", "click", "click_timestamp_ns", "duration_s")
    EVENT_ID_FIELD_NUMBER: _ClassVar[int]
    CLICK_FIELD_NUMBER: _ClassVar[int]
    CLICK_TIMESTAMP_NS_FIELD_NUMBER: _ClassVar[int]
    DURATION_S_FIELD_NUMBER: _ClassVar[int]
    event_id: str
    click: bool
    click_timestamp_ns: int
    duration_s: float
    def __init__(self, event_id: _Optional[str] = ..., click: bool = ..., click_timestamp_ns: _Optional[int] = ..., duration_s: _Optional[float] = ...) -> None: ...

class RecordRequest(_message.Message):
    __slots__ = ("impressions", "outcomes")
    IMPRESSIONS_FIELD_NUMBER: _ClassVar[int]
    OUTCOMES_FIELD_NUMBER: _ClassVar[int]
    impressions: _containers.RepeatedCompositeFieldContainer[Impression]
    outcomes: _containers.RepeatedCompositeFieldContainer[Outcome]
    def __init__(self, impressions: _Optional[_Iterable[_Union[Impression, _Mapping]]] = ..., outcomes: _Optional[_Iterable[_Union[Outcome, _Mapping]]] = ...) -> None: ...

class RecordResponse(_message.Message):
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
    __slots__ = ("user_id", "scenario", "item_ids", "user_attributes", "items", "as_of_ns", "with_counts")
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
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    SCENARIO_FIELD_NUMBER: _ClassVar[int]
    ITEM_IDS_FIELD_NUMBER: _ClassVar[int]
    USER_ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    AS_OF_NS_FIELD_NUMBER: _ClassVar[int]
    WITH_COUNTS_FIELD_NUMBER: _ClassVar[int]
    user_id: str
    scenario: str
    item_ids: _containers.RepeatedScalarFieldContainer[str]
    user_attributes: _containers.ScalarMap[str, str]
    items: _containers.MessageMap[str, ItemDetails]
    as_of_ns: int
    with_counts: bool
    def __init__(self, user_id: _Optional[str] = ..., scenario: _Optional[str] = ..., item_ids: _Optional[_Iterable[str]] = ..., user_attributes: _Optional[_Mapping[str, str]] = ..., items: _Optional[_Mapping[str, ItemDetails]] = ..., as_of_ns: _Optional[int] = ..., with_counts: bool = ...) -> None: ...

class Slate(_message.Message):
    __slots__ = ("item_ids", "score", "p_click", "p_satisfied", "expected_seconds", "exploring")
    ITEM_IDS_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    P_CLICK_FIELD_NUMBER: _ClassVar[int]
    P_SATISFIED_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_SECONDS_FIELD_NUMBER: _ClassVar[int]
    EXPLORING_FIELD_NUMBER: _ClassVar[int]
    item_ids: _containers.RepeatedScalarFieldContainer[str]
    score: _containers.RepeatedScalarFieldContainer[float]
    p_click: _containers.RepeatedScalarFieldContainer[float]
    p_satisfied: _containers.RepeatedScalarFieldContainer[float]
    expected_seconds: _containers.RepeatedScalarFieldContainer[float]
    exploring: _containers.RepeatedScalarFieldContainer[bool]
    def __init__(self, item_ids: _Optional[_Iterable[str]] = ..., score: _Optional[_Iterable[float]] = ..., p_click: _Optional[_Iterable[float]] = ..., p_satisfied: _Optional[_Iterable[float]] = ..., expected_seconds: _Optional[_Iterable[float]] = ..., exploring: _Optional[_Iterable[bool]] = ...) -> None: ...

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
    __slots__ = ("slate", "dropped", "model_version", "counts")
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
    slate: Slate
    dropped: _containers.RepeatedCompositeFieldContainer[Dropped]
    model_version: int
    counts: _containers.MessageMap[str, Counts]
    def __init__(self, slate: _Optional[_Union[Slate, _Mapping]] = ..., dropped: _Optional[_Iterable[_Union[Dropped, _Mapping]]] = ..., model_version: _Optional[int] = ..., counts: _Optional[_Mapping[str, Counts]] = ...) -> None: ...

class AudienceRequest(_message.Message):
    __slots__ = ("item_id", "item", "scenario", "top", "as_of_ns")
    ITEM_ID_FIELD_NUMBER: _ClassVar[int]
    ITEM_FIELD_NUMBER: _ClassVar[int]
    SCENARIO_FIELD_NUMBER: _ClassVar[int]
    TOP_FIELD_NUMBER: _ClassVar[int]
    AS_OF_NS_FIELD_NUMBER: _ClassVar[int]
    item_id: str
    item: ItemDetails
    scenario: str
    top: int
    as_of_ns: int
    def __init__(self, item_id: _Optional[str] = ..., item: _Optional[_Union[ItemDetails, _Mapping]] = ..., scenario: _Optional[str] = ..., top: _Optional[int] = ..., as_of_ns: _Optional[int] = ...) -> None: ...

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
    __slots__ = ("users", "scenario", "model_version")
    USERS_FIELD_NUMBER: _ClassVar[int]
    SCENARIO_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    users: _containers.RepeatedCompositeFieldContainer[AudienceMember]
    scenario: str
    model_version: int
    def __init__(self, users: _Optional[_Iterable[_Union[AudienceMember, _Mapping]]] = ..., scenario: _Optional[str] = ..., model_version: _Optional[int] = ...) -> None: ...
