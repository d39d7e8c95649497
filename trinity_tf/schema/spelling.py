"""The one spelling of an id or an attribute's value, for files, the client and the server.

>>> [spell(value) for value in (41, 41.0, "41.0", "007", "1.10", True, "TRUE", None, "NULL")]
['41', '41', '41', '007', '1.10', 'true', 'true', '', '']
"""

import re
import unicodedata
import uuid
from collections.abc import Collection, Mapping
from decimal import Decimal

from trinity_tf.schema.lists import read_list, spell_list

ABSENT = ""
EXACT_FLOATS = 2**53  # Below this, a 64-bit float holds every whole number.

_NULL_MARKERS = {"\\N", "NULL", "Null", "null", "None", "NaN", "nan", "NaT", "<NA>", "#N/A"}
# Any of these could be someone's or something's real name, so only attributes lose them.
_PLACEHOLDERS = {"na", "n/a", *(marker.lower() for marker in _NULL_MARKERS)}
_BOOLEANS = {"true", "false"}

_WHOLE_FLOAT = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")
# With neither a point nor a sign, as in `12e345`, it could be a hexadecimal hash.
_SCIENTIFIC = re.compile(r"-?[1-9](\.[0-9]+[eE][+-]?|[eE][+-])[0-9]{1,3}")
_PLAIN_EXPONENTS = range(-6, 21)
_UUID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_COLLECTION = re.compile(r"""[\[{]([-.\d\s]*|.*[,'"].*)[\]}]""", re.DOTALL)

# Matches all text that a function here would change or object to, in Python's syntax and Polars'.
# A long column then sends only its few odd values through Python.
IRREGULAR = "|".join(
    (
        r"[^ -~]|^[ \[{]| $|^$",
        r"^-?[0-9]+\.0+$|^-?[0-9]([.,][0-9]+)?[eE][+-]?[0-9]+$",
        r"^[0-9a-f-]*[A-F][0-9a-fA-F-]*$",
        f"^(?i:{'|'.join(map(re.escape, sorted(_PLACEHOLDERS | _BOOLEANS)))})$",
    )
)


def spell(value: object) -> str:
    """An id, a scenario or a card type as text, or `ABSENT`."""
    text = _decoded(value) if isinstance(value, bytes) else str(value)
    text = unicodedata.normalize("NFC", text).strip()
    if text in _NULL_MARKERS:
        return ABSENT
    if text.lower() in _BOOLEANS or _UUID.fullmatch(text):
        return text.lower()
    if whole := _WHOLE_FLOAT.fullmatch(text):
        return "0" if whole[1] == "-0" else whole[1]
    if _SCIENTIFIC.fullmatch(text):
        number = Decimal(text).normalize()
        return format(number, "f" if number.adjusted() in _PLAIN_EXPONENTS else "e")
    return text


def spell_attribute(value: object) -> str:
    """As `spell`, but `NA`, `none` and the like are absent too, and a list is a value."""
    if is_list(value):
        return spell_list(value)  # type: ignore[arg-type]
    text = spell(value)
    if (values := read_list(text)) is not None:
        return spell_list(values)
    return ABSENT if text.lower() in _PLACEHOLDERS else text


def is_list(value: object) -> bool:
    """A list, a tuple, a set or an array."""
    return isinstance(value, Collection) and not isinstance(value, str | bytes | Mapping)


def other_spellings(text: str) -> list[str]:
    """How programs commonly write the value that is spelt `text`."""
    variants = [f"{text}.0", text.capitalize(), text.upper(), unicodedata.normalize("NFD", text)]
    return [other for other in dict.fromkeys(variants) if other != text and spell(other) == text]


def why_not_an_id(text: str) -> str | None:
    """What keeps `text`, as it was written, from naming exactly one user, item or event."""
    text = text.strip()
    if _COLLECTION.fullmatch(text):
        return "is a list or an object, not one value; give each impression a row of its own"
    number = text.replace(",", ".")
    if not (_SCIENTIFIC.fullmatch(number) or _WHOLE_FLOAT.fullmatch(text)):
        return None
    exact = Decimal(number)
    shown_digits = len(exact.as_tuple().digits)
    if "E+" in text and shown_digits <= exact.adjusted():
        return "was rounded by a spreadsheet, which merges ids; export again with ids as text"
    if abs(exact) >= EXACT_FLOATS:
        return "is a float too large to be an exact id; store ids as text or integers"
    return None


def _decoded(value: bytes) -> str:
    """Warehouses store text, UUIDs and hashes as bytes."""
    text = value.decode(errors="surrogateescape")
    if text.isprintable():
        return text
    return str(uuid.UUID(bytes=value)) if len(value) == 16 else value.hex()
