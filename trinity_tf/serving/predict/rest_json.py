"""TF Serving's JSON for Predict: `instances` (by row) or `inputs` (by column)."""

import base64
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from trinity_tf.backend import tf
from trinity_tf.models.exported.requests import Inputs
from trinity_tf.models.exported.servable import DEFAULT_SIGNATURE, Servable
from trinity_tf.serving.predict.protocol import ServingError


def predict(servable: Servable, request: Any) -> bytes:
    if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
        raise ServingError("The body must be an object with either 'instances' or 'inputs'")
    signature = request.get("signature_name") or DEFAULT_SIGNATURE
    if not isinstance(signature, str) or signature not in servable.signatures:
        raise ServingError(f'Serving signature name: "{signature}" not found in signature def')

    declared = servable.signatures[signature].inputs
    by_row = "instances" in request
    columns = _columns(
        request["instances"] if by_row else request["inputs"], by_row, list(declared)
    )
    inputs = {name: _array(name, values, declared[name].dtype) for name, values in columns.items()}
    answer = _answer(servable.predict(signature, inputs), by_row)
    return orjson.dumps(answer, option=orjson.OPT_SERIALIZE_NUMPY)


def _columns(given: Any, by_row: bool, names: list[str]) -> dict[str, Any]:
    """A signature with one input may be sent without its name."""
    if by_row and not (isinstance(given, list) and given):
        raise ServingError("'instances' must be a list that is not empty")
    rows = given if by_row else [given]
    if len(names) == 1 and not (isinstance(rows[0], dict) and "b64" not in rows[0]):
        return {names[0]: given}
    for row in rows:
        if not isinstance(row, dict) or row.keys() != set(names):
            raise ServingError(f"Expected an object with exactly the keys {sorted(names)}")
    return {name: [row[name] for row in rows] for name in names} if by_row else given


def _array(name: str, values: Any, dtype: int) -> NDArray[Any]:
    is_text = dtype == tf.string.as_datatype_enum
    try:
        array = np.array(values, object)
        kinds = set(map(type, array.ravel().tolist()))
        if not kinds <= ({str, dict} if is_text else {int, float}):
            raise TypeError
        if dict in kinds:
            return np.vectorize(_decoded, [object])(array)
        with np.errstate(over="ignore"):
            return array if is_text else array.astype(np.float32)
    except (TypeError, ValueError, KeyError) as error:
        kind = "strings" if is_text else "numbers"
        raise ServingError(f"input {name} must be {kind}, in lists of equal length") from error


def _decoded(value: str | dict[str, str]) -> str | bytes:
    return value if isinstance(value, str) else base64.b64decode(value["b64"], validate=True)


def _answer(outputs: Inputs, by_row: bool) -> dict[str, Any]:
    """A single output is returned without its name."""
    columns = {
        name: [text.decode() for text in array] if array.dtype == object else array
        for name, array in outputs.items()
    }
    key = "predictions" if by_row else "outputs"
    if len(columns) == 1:
        return {key: next(iter(columns.values()))}
    if not by_row:
        return {key: columns}
    return {
        key: [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    }
