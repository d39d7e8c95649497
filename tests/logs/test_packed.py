import numpy as np
import pytest

from trinity_tf.logs.packed import unpack_into
from trinity_tf.schema import lists


@pytest.mark.parametrize("size", [1, 2, 3, 384])
def test_unpacking_many_equals_unpacking_each(size):
    rng = np.random.default_rng(size)
    good = [lists.pack(rng.standard_normal(size, np.float32).tobytes()) for _ in range(20)]
    spoilt = [good[0][:at] + c + good[0][at + 1 :] for at in (0, 5, -3, -2) for c in "=+%é"]
    texts = [*good, *spoilt, "", "0.5," * size, lists.pack(bytes(4 * size + 4))]
    found = np.zeros((len(texts), size), np.float32)
    unpack_into(found, [text.encode() for text in texts])
    for text, vector in zip(texts, found, strict=True):
        expected = np.frombuffer(lists.unpack(text), "<f4")
        np.testing.assert_array_equal(vector, expected if len(expected) == size else np.nan)
