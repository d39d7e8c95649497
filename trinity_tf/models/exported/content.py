"""Tags, words and vectors read inside the export, as `logs/content.py` reads them for training."""

from typing import Any

import numpy as np

from trinity_tf.backend import tf
from trinity_tf.logs import content
from trinity_tf.models.sides import Bag
from trinity_tf.models.table_reader import LONGEST_NUMBER
from trinity_tf.schema import lists

# What Polars reads as a finite number in training. Any other text is an absent value there too.
_NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"


def read_numbers(text: tf.Tensor) -> tf.Tensor:
    """NaN for what is not a number."""
    is_short = tf.strings.length(text) <= LONGEST_NUMBER
    is_number = tf.strings.regex_full_match(text, _NUMBER) & is_short
    return tf.strings.to_number(tf.where(is_number, text, "nan"))


def read_bag(text: tf.Tensor, bag: Bag, vocabulary: Any) -> tf.Tensor:
    """[row] → [row, width]: each row's distinct known terms, rising, and then zeros."""
    separators = lists.TAG_SEPARATORS
    if bag.kind == "text":
        text = tf.strings.lower(text, encoding="utf-8")
        text = tf.strings.regex_replace(text, content.FOREIGN_SEPARATOR, " ")
        text = tf.strings.regex_replace(text, content.WORD_IN_ITSELF, r" \1 ")
        separators = content.WORD_SEPARATORS
    row, terms = _split(text, separators)
    terms = tf.cast(vocabulary.lookup(tf.strings.strip(terms)), tf.int64)
    pairs, _ = tf.unique(tf.boolean_mask(row * 2**32 + terms, terms > 0))
    pairs = tf.sort(pairs)
    padded = tf.raw_ops.RaggedTensorToTensor(
        shape=tf.stack([tf.size(text, tf.int64), bag.width]),
        values=tf.cast(pairs % 2**32, tf.int32),
        default_value=0,
        row_partition_tensors=[tf.size(text, tf.int64), pairs // 2**32],
        row_partition_types=["FIRST_DIM_SIZE", "VALUE_ROWIDS"],
    )
    return tf.ensure_shape(padded, [None, bag.width])


def read_vector(text: tf.Tensor, size: int) -> tf.Tensor:
    """[row] → [row, size], from either spelling. A row that is neither is NaN."""
    absent = lists.pack(np.full(size, np.nan, "<f4").tobytes())
    padding = absent.count("=")
    is_packed = tf.strings.regex_full_match(text, f"{lists.PACKED}[A-Za-z0-9_-]+{'=' * padding}")
    is_packed &= tf.strings.length(text) == len(absent)
    letters = tf.strings.substr(tf.where(is_packed, text, absent), len(lists.PACKED), len(absent))
    unpacked = tf.reshape(tf.io.decode_raw(tf.io.decode_base64(letters), tf.float32), [-1, size])

    row, numbers = _split(tf.where(is_packed, "", text), lists.NUMBER_SEPARATORS)
    is_whole = tf.math.unsorted_segment_sum(tf.ones_like(row), row, tf.size(text)) == size
    written = read_numbers(tf.boolean_mask(numbers, tf.gather(is_whole, row)))
    return tf.tensor_scatter_nd_update(
        unpacked, tf.where(is_whole), tf.reshape(written, [-1, size])
    )


def _split(text: tf.Tensor, separators: str) -> tuple[tf.Tensor, tf.Tensor]:
    """Each part's row, and its text."""
    parts = tf.raw_ops.StringSplit(input=text, delimiter=separators, skip_empty=True)
    return parts.indices[:, 0], parts.values
