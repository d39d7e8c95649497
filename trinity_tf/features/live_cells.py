"""Where a declaration's cells lie among the live sums, for the labels that a replica has met."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trinity_tf.features.kernel import Ints
from trinity_tf.features.layout import Label
from trinity_tf.features.live import grown
from trinity_tf.features.live_sums import Shape
from trinity_tf.features.measures import SECOND
from trinity_tf.schema.features import ACTIONS, Count, Features, Measure, window_seconds

# Beside the model's own. It reads no cell of the others, and every label counts in the totals.
SPARE_NAMES = 16


class Axis:
    """The scenarios or card types that have cells, numbered from 1: the model's, and the latest."""

    def __init__(self, known: Sequence[str]) -> None:
        self._known, self.names = len(known), list(known)
        self.numbers = {name: number for number, name in enumerate(known, 1)}
        self._turn = 0

    def meet(self, name: str) -> bool:
        """Gives it cells, and says whether that changed anything."""
        if name in self.numbers:
            return False
        if len(self.names) < self._known + SPARE_NAMES:
            self.names.append(name)
        else:
            self.names[self._known + self._turn % SPARE_NAMES] = name
            self._turn += 1
        self.numbers = {name: number for number, name in enumerate(self.names, 1)}
        return True


class Labels:
    """Numbers each label, and places it on the two axes."""

    def __init__(self, scenarios: Sequence[str], card_types: Sequence[str]) -> None:
        self.scenarios, self.card_types = Axis(scenarios), Axis(card_types)
        self.version = 0  # Grows whenever an axis changes.
        self.numbers: dict[Label, int] = {}
        self._places, self._placed = np.zeros((1, 2), np.int32), (0, 0)

    def number(self, label: Label) -> int:
        if label not in self.numbers:
            self.numbers[label] = len(self.numbers)
            self.version += self.scenarios.meet(label[0]) | self.card_types.meet(label[1])
        return self.numbers[label]

    def ask(self, scenario: str) -> None:
        """A request's own scenario always has cells."""
        self.version += self.scenarios.meet(scenario)

    @property
    def places(self) -> Ints:
        if self._placed != (state := (self.version, len(self.numbers))):
            self._places, self._placed = grown(self._places, len(self.numbers)), state
            scenarios, cards = self.scenarios.numbers, self.card_types.numbers
            places = [(scenarios.get(s, 0), cards.get(c, 0)) for s, c in self.numbers]
            self._places[: len(places)] = np.reshape(places, (-1, 2))
        return self._places


class _Cells(NamedTuple):
    names: list[str]
    positions: Ints


class Cells:
    """The counts that one column's keys own, other than pairs."""

    def __init__(
        self,
        features: Features,
        counts: Sequence[Count],
        labels: Labels,
        further: Sequence[Measure],
        aliases: dict[Measure, Measure],
    ) -> None:
        """`further` measures are summed too. One with an alias is read from that other one."""
        self._features, self._counts, self._labels = features, counts, labels
        self._aliases = aliases
        wanted = [*ACTIONS, *further, *(m for count in counts for m in count.measures)]
        self.measures = list(dict.fromkeys(aliases.get(measure, measure) for measure in wanted))
        windows = {window for count in counts for window in features.windows_of(count)}
        self._windows = sorted(windows, key=window_seconds)
        self.windows = np.array([window_seconds(window) * SECOND for window in self._windows])
        self._by_card = any("card_type" in count.by for count in counts)
        self._ages = [name for count in counts for name in count.age_cells]
        self._version, self._placed = -1, dict[str, _Cells]()

    @property
    def shape(self) -> Shape:
        card_types = len(self._labels.card_types.names) if self._by_card else 0
        scenarios = len(self._labels.scenarios.names)
        return Shape(scenarios + 1, card_types + 1, len(self.measures), len(self.windows))

    def measure(self, measure: Measure) -> int:
        return self.measures.index(self._aliases.get(measure, measure))

    def read(self, sums: Ints, ages: Ints, scenario: str) -> tuple[list[str], Ints]:
        """The cells' names, and their values [key, cell]."""
        if self._version != self._labels.version:
            self._version, self._placed = self._labels.version, {}
        if scenario not in self._placed:
            self._placed[scenario] = self._place(scenario)
        names, positions = self._placed[scenario]
        values = sums.reshape(len(sums), -1).take(positions, axis=1)
        return names, np.concatenate([values, ages], 1) if self._ages else values

    def _place(self, scenario: str) -> _Cells:
        grid, labels = np.arange(np.prod(self.shape)).reshape(self.shape), self._labels
        names, positions = [], []
        for count in self._counts:
            scenarios: dict[str | None, int] = {None: 0}
            if count.is_here:
                scenarios = {None: labels.scenarios.numbers[scenario]}
            elif "scenario" in count.by:
                scenarios |= labels.scenarios.numbers.items()
            cards = labels.card_types.numbers if "card_type" in count.by else {"": 0}
            windows = [*map(self._windows.index, self._features.windows_of(count))]
            measures = [*map(self.measure, count.measures)]
            for name, row in scenarios.items():
                for card, column in cards.items():
                    group = tuple(name if by == "scenario" else card for by in count.by)
                    names += self._features.cells(count, [group])
                    positions += grid[row, column][measures].T[windows].ravel().tolist()
        return _Cells(names + self._ages, np.array(positions, np.int64))


class PairCells:
    """The counts keyed by the user and one of the item's `traits`."""

    def __init__(self, features: Features, traits: Sequence[str]) -> None:
        pairs = [count for count in features.counts if count.is_pair]
        wanted = {window for count in pairs for window in features.windows_of(count)}
        windows = sorted(wanted, key=window_seconds)
        self.windows = np.array([window_seconds(window) * SECOND for window in windows], np.int64)
        shape = len(traits), len(ACTIONS), len(windows)
        grid = np.arange(np.prod(shape)).reshape(shape)
        self.names = [name for count in pairs for name in features.cells(count)]
        positions = [
            grid[traits.index(count.key[1]), :, windows.index(window)]
            for count in pairs
            for window in features.windows_of(count)
        ]
        self.positions = np.array(positions, np.int64).ravel()
