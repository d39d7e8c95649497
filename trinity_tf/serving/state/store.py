"""What the state asks of a store: one ordered log, values by key, and leases.

Nothing spans two keys, so the values may be spread over many machines. Every method may be called
from several threads, and raises `UnavailableError` if the store cannot do it now. A write that
raised may or may not have happened. A store that was opened read-only refuses every write.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol, get_args

# Each space has keys of its own. A key is a signed 64-bit number.
Space = Literal["meta", "users", "items", "groups", "chunks", "sets", "ids", "blocks", "days"]
SPACES: tuple[Space, ...] = get_args(Space)

STAMP_BYTES = 8


class Page(NamedTuple):
    head: int  # The position of the last entry that was ever appended; 0 if there was none.
    entries: list[tuple[int, bytes]]  # Each with its position, in order.


class Store(Protocol):
    def append(self, position: int, data: bytes) -> bool:
        """Adds an entry to the log if the head is `position - 1`, and says whether it did.

        It returns once the entry would survive a crash.
        """

    def read(self, after: int) -> Page:
        """The next few entries that the log still has. Each request calls it, and most get none."""

    def trim(self, through: int) -> None:
        """Drops the entries up to a position, which is always before the head."""

    def get(self, space: Space, keys: Sequence[int]) -> list[bytes | None]:
        """The value of each key, which reflects every `put` that has returned."""

    def put(self, space: Space, values: Mapping[int, bytes]) -> None:
        """Writes each value whose key has none, or one with a lower stamp.

        A value starts with its stamp. It returns once all would survive a crash.
        """

    def delete(self, space: Space, keys: Sequence[int], before: int) -> None:
        """Removes each of the values whose stamp is lower than `stamp(before)`."""

    def scan(self, space: Space) -> Iterator[dict[int, bytes]]:
        """Pages of about a thousand values. A key that is there throughout comes exactly once."""

    def lease(self, name: str, seconds: float) -> bool:
        """Takes or renews a lease for this object, unless another holds it. It doesn't wait.

        It ends with `release`, and at most `seconds` after its holder died. Leases only spare
        work: nothing goes wrong if two hold one.
        """

    def release(self, name: str) -> None:
        """Does nothing unless this object holds the lease."""

    def scrub(self) -> None:
        """Makes what was deleted unreadable in the store's files too, where that is ours to do."""

    def old_batches(self) -> Iterator[bytes]:
        """What formats 1 and 2 stored, oldest first; nothing if there is none."""

    def drop_old_batches(self) -> None: ...

    def close(self) -> None: ...


def stamp(position: int) -> bytes:
    """Stamps compare as bytes just as their positions do as numbers."""
    return position.to_bytes(STAMP_BYTES, "big")


def position_of(value: bytes) -> int:
    """The position in the log through which a value is complete."""
    return int.from_bytes(value[:STAMP_BYTES], "big")
