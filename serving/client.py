"""Ranks candidates over gRPC, using only the official stubs (`tensorflow-serving-api`).

    python serving/client.py                            # a new user and new items
    python serving/client.py --request request.json     # your own, shaped like `example` below

It works the same against `trinity serve` and stock TF Serving. docs/serving.md names the counts.
"""

import argparse
import json
import math
import os
import sys
import warnings
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # The stubs import TensorFlow's protos.
warnings.simplefilter("ignore", FutureWarning)

import grpc  # noqa: E402
from tensorflow.core.framework import types_pb2  # noqa: E402
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc  # noqa: E402

Json = dict[str, Any]


class Client:
    def __init__(self, channel: grpc.Channel, timeout: float = 10) -> None:
        self._stub = prediction_service_pb2_grpc.PredictionServiceStub(channel)
        self._timeout = timeout

    def describe(self) -> Json:
        """The scenarios, card types, count cells and attributes that the model knows."""
        response = self._call("describe", {"request": ([1], [""])})
        return json.loads(response.outputs["manifest"].string_val[0])

    def rank(self, request: Json) -> list[Json]:
        """The candidates with their scores, best first."""
        user, items = request["user"], request["candidates"]
        size = len(items)
        inputs = {
            "user_id": ([1], [user["id"]]),
            "scenario": ([1], [request["scenario"]]),
            "item_id": ([1, size], [item["id"] for item in items]),
            "card_type": ([1, size], [item.get("card_type", "") for item in items]),
        }
        for side, shape, members in (("user", [1], [user]), ("item", [1, size], items)):
            for kind, absent in (("count", 0.0), ("attribute", "")):
                given = [member.get(f"{kind}s", {}) for member in members]
                names = sorted({name for values in given for name in values})
                # A spare value keeps the tensor from being empty, which batching refuses.
                rows = [[values.get(name) for name in names] + [None] for values in given]
                convert = float if kind == "count" else as_text
                flat = [absent if v is None else convert(v) for row in rows for v in row]
                inputs[f"{side}_{kind}_names"] = [1], [",".join(names)]
                inputs[f"{side}_{kind}s"] = [*shape, len(names) + 1], flat
        response = self._call("rank", inputs)
        scores = {n: t.float_val for n, t in response.outputs.items() if n != "p_duration"}
        if any(map(math.isnan, scores["score"][:size])):  # Stock TF Serving's answer to bad values.
            raise ValueError("counts must be finite and not negative")
        ranked = [
            {"id": item["id"]} | {name: scores[name][position] for name in sorted(scores)}
            for position, item in enumerate(items)
        ]
        return sorted(ranked, key=lambda item: -item["score"])

    def _call(self, signature: str, inputs: dict[str, tuple[list[int], list[Any]]]) -> Any:
        request = predict_pb2.PredictRequest(
            model_spec={"name": "trinity", "signature_name": signature}
        )
        for name, (shape, values) in inputs.items():
            tensor = request.inputs[name]
            for size in shape:
                tensor.tensor_shape.dim.add(size=size)
            if name.endswith("counts"):
                tensor.dtype = types_pb2.DT_FLOAT
                tensor.float_val.extend(values)
            else:
                tensor.dtype = types_pb2.DT_STRING
                tensor.string_val.extend(str(value).encode() for value in values)
        return self._stub.Predict(request, timeout=self._timeout)


def as_text(value: Any) -> str:
    """Tags and vectors go as JSON lists."""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list) else str(value)


def example(manifest: Json) -> Json:
    """A new user, and one new item of each card type."""
    return {
        "scenario": manifest["scenarios"][0],
        "user": {"id": "new-user", "counts": {}, "attributes": {}},
        "candidates": [
            {"id": f"new-{card}", "card_type": card, "counts": {}, "attributes": {}}
            for card in manifest["card_types"]
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Ranks candidates with a served Trinity model.")
    parser.add_argument("--address", default="127.0.0.1:8500", help="default: %(default)s")
    parser.add_argument("--request", type=Path, help="a JSON file; default: a new user, new items")
    arguments = parser.parse_args()
    # A batching server pads its reply to the longest request in the batch, past gRPC's 4 MiB.
    options = [("grpc.max_receive_message_length", 256 * 2**20)]
    with grpc.insecure_channel(arguments.address, options) as channel:
        client = Client(channel)
        try:
            if arguments.request:
                request = json.loads(arguments.request.read_text(encoding="utf-8"))
            else:
                request = example(client.describe())
            for item in client.rank(request):
                print(json.dumps(item))
        except grpc.RpcError as error:
            sys.exit(f"{arguments.address}: {error.code().name}: {error.details()}")
        except ValueError as error:
            sys.exit(f"{arguments.request}: {error}")


if __name__ == "__main__":
    main()
