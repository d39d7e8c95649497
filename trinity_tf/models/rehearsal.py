"""Training rows as they would look on a surface that the model has never seen.

They teach the shared weights to rank on their own: from what is known of the user and the item
elsewhere, and from the surface's first counts.
"""

import numpy as np

from trinity_tf.models.spec import Spec
from trinity_tf.models.table_reader import Values
from trinity_tf.schema.features import ITEM_ACTIONS, ITEM_HERE, TENSOR, USER_HERE

_SHARE = 0.25
_NEW_CARD_SHARE = 0.2  # Of those rows; a new surface often has a card type of its own.


def rehearse(values: Values, spec: Spec, rng: np.random.Generator) -> None:
    """Hides the scenario of a share of the rows, in place.

    The last day's events in it become those of the unseen surface, and older ones stay as history
    from elsewhere.
    """
    rows = np.flatnonzero(rng.random(len(values.scenario)) < _SHARE)
    scenario, last_day = values.scenario[rows], spec.last_day_fields
    user_groups = np.array([group_scenario for group_scenario, _ in spec.groups])
    item_groups = np.arange(len(spec.scenarios) + 1)
    sides = (
        (values.user.counts, TENSOR, USER_HERE, user_groups),
        (values.item.counts, ITEM_ACTIONS, ITEM_HERE, item_groups),
    )
    for counts, by_scenario, here, group_scenarios in sides:
        cells = counts[rows, spec.span(by_scenario)]
        groups = cells.reshape(len(rows), len(group_scenarios), spec.group_fields)
        is_own = group_scenarios == scenario[:, None]
        groups[is_own] -= groups[is_own][:, last_day]
        counts[rows, spec.span(by_scenario)] = groups.reshape(cells.shape)
        counts[rows, spec.span(here)] = counts[rows, spec.span(here)][:, last_day]
    values.scenario[rows] = 0
    values.card[rows[rng.random(len(rows)) < _NEW_CARD_SHARE]] = 0
