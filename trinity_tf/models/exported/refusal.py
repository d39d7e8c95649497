"""How a request is refused."""

import grpc

_MAX_MESSAGE = 2000  # A message may quote the request, and a longer one overflows gRPC's metadata.


class ServingError(Exception):
    """A refusal, with the gRPC status that TF Serving gives for it."""

    def __init__(
        self, message: str, code: grpc.StatusCode = grpc.StatusCode.INVALID_ARGUMENT
    ) -> None:
        super().__init__(message[:_MAX_MESSAGE])
        self.code = code
