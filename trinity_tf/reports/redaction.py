"""Stored text, as a page may show it: with nothing that can be a user's id.

A page is made to be passed around. The terminal and `trinity status` give the messages in full.
"""

import re

from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

from trinity_tf.engines.identities import is_personal_id

_PERSONAL = r"(?:user_\w+|(?!item_id\b)\w+_id)"
_QUOTING_REASONS = (
    "values missing from the schema|values that were not|Unexpectedly (?:small|large|low|high)"
    "|Saw unexpected value"
)
_RULES = [
    # Any column's cell: in a row that has slipped, the user's id is under another heading.
    (r"(column \w+: )(['\"]).*\2(?= is )", r"\1the cell"),
    # A file with no header has its first row taken for one.
    (r"\(its columns are .*; (?=map names)", "("),
    # A library's own error may quote the file.
    (r"(cannot be read: [^'\"`]*)['\"`].*", r"\1…"),
    (r"(\buser_?id=)[^/]+(?=/)", r"\1…"),
    (rf"(Column {_PERSONAL}: ).*(?:{_QUOTING_REASONS}).*", r"\1has values outside the schema."),
    (rf"((?:Column|values in) {_PERSONAL}\b.*) The feature value with maximum difference.*", r"\1"),
]


def without_ids(message: str) -> str:
    for pattern, replacement in _RULES:
        message = re.sub(pattern, replacement, message, flags=re.DOTALL | re.IGNORECASE)
    return message


def schema_without_ids(text: str, identifying: set[str]) -> str:
    """A schema's text, with the number of values in place of a domain that lists people."""
    schema = text_format.Parse(text, schema_pb2.Schema())
    personal = [f for f in schema.feature if f.name in identifying or is_personal_id(f.name)]
    names = {name for feature in personal for name in (feature.name, feature.domain)}
    shared = [d for d in schema.string_domain if d.name in names or is_personal_id(d.name)]
    for domain in [*shared, *(feature.string_domain for feature in personal)]:
        if domain.value:
            domain.value[:] = [f"({len(domain.value):,} withheld)"]
    return text_format.MessageToString(schema)
