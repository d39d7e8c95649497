"""What every call goes through, over gRPC or REST: who gets in, and how a refusal is named."""

from dataclasses import dataclass

from grpc import StatusCode

from trinity_tf.errors import InputError, LimitError, UnavailableError
from trinity_tf.models.exported.refusal import ServingError
from trinity_tf.serving.access import Access
from trinity_tf.serving.lanes import Lane, Lanes
from trinity_tf.serving.limits import MemoryBudget
from trinity_tf.serving.metrics import Metrics

REFUSALS = (ServingError, InputError, UnavailableError)  # Any other exception is our own fault.


@dataclass(frozen=True)
class Gate:
    access: Access
    lanes: Lanes
    budget: MemoryBudget
    metrics: Metrics

    def admit(self, authorization: str | bytes | None, lane: Lane | None = None) -> None:
        """Refuses a caller without the token, or a call for which its lane has no room."""
        if not self.access.admits(authorization):
            raise ServingError("a valid bearer token is required", StatusCode.UNAUTHENTICATED)
        if lane:
            lane.check_room()


def as_refusal(error: Exception) -> ServingError:
    """One of the `REFUSALS`, with its status."""
    if isinstance(error, ServingError):
        return error
    if isinstance(error, LimitError):
        return ServingError(str(error), StatusCode.RESOURCE_EXHAUSTED)
    if isinstance(error, UnavailableError):
        return ServingError(str(error), StatusCode.UNAVAILABLE)
    return ServingError(str(error))
