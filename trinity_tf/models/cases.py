"""Candidates that share a user and a card type, and so share most of the model's work."""

from typing import NamedTuple

from trinity_tf.backend import tf


class Cases(NamedTuple):
    """A case is a user, in a scenario, with a card type. In training each row is its own."""

    user: tf.Tensor  # [case]
    card: tf.Tensor  # [case]
    owner: tf.Tensor  # [candidate], its case.

    @classmethod
    def among(cls, user: tf.Tensor, card: tf.Tensor, cards: int) -> "Cases":
        """Those that occur, given each candidate's user, and its card type below `cards`."""
        distinct, owner = tf.unique(user * cards + card)
        return cls(distinct // cards, distinct % cards, owner)

    @classmethod
    def of_one_user(cls, card: tf.Tensor, cards: int) -> "Cases":
        """One for every card type, so that no shape depends on the candidates' own."""
        return cls(tf.zeros([cards], tf.int32), tf.range(cards), card)
