"""One version in a server: its SavedModel, and its dense form once the traffic calls for it."""

import copy
import threading
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from trinity_tf.models.dense.form import DenseForm, block_size, has_dense_form, start_xla
from trinity_tf.models.exported.requests import Inputs, Question, rank_inputs
from trinity_tf.models.exported.servable import Servable

REQUESTS_BEFORE_COMPILING = 20  # Of one size, so that a few calls never pay for a compilation.

_TOLERANCE = 1e-5


class ServedModel:
    """No request waits for the compiler: the SavedModel answers until its size is compiled.

    It answers for good if the export has no dense form, or if that fails to compile or disagrees.
    """

    def __init__(self, folder: Path, announce: Callable[[str], None]) -> None:
        start_xla()
        self.servable = Servable(folder)
        self.sizes: tuple[int, ...] = ()  # Those compiled, rising.
        self._folder, self._announce = folder, announce
        self._may_compile = has_dense_form(folder)
        self._dense: DenseForm | None = None
        self._compiling = threading.RLock()
        self._requests: Counter[int] = Counter()
        self._sample: Question | None = None  # The question on which a size was last checked.

    def rank(self, question: Question) -> Inputs:
        """The outputs of the signature `rank`."""
        best = block_size(len(question.item_ids))
        size = next((size for size in self.sizes if size >= best), None)
        outputs = self._dense.rank(question, size) if self._dense and size else None
        if outputs is None:
            outputs = self._plain(question)
        if size != best and self._may_compile:
            self._requests[best] += 1
            if self._requests[best] % REQUESTS_BEFORE_COMPILING == 0:
                self._compile_in_background(best, copy.deepcopy(question))
        return outputs

    def prepare_like(self, other: "ServedModel") -> None:
        """Compiles the sizes that `other` has, so as to take over its traffic at full speed."""
        for size in other.sizes:
            if other._sample:
                self.compile(size, other._sample, has_callers=bool(self._requests))

    def compile(self, size: int, question: Question, has_callers: bool = False) -> None:
        """Uses the dense form for `size` from now on, if it agrees on `question`."""
        with self._compiling:
            if size in self.sizes or not self._may_compile:
                return
            try:
                dense = self._dense or self._load_dense(has_callers)
                if (outputs := dense.rank(question, size)) is None:
                    return
                _check_equal(outputs, self._plain(question))
            except Exception as error:  # A user's network may have operations that XLA lacks.
                self.sizes, self._may_compile = (), False
                cause = f"{type(error).__name__}: {error}".splitlines()[0][:300]
                self._announce(
                    f"Version {self._folder.name} ranks with its SavedModel, which is slower, "
                    f"because its dense form failed: {cause}"
                )
                return
            self._sample, self.sizes = question, tuple(sorted([*self.sizes, size]))

    def _compile_in_background(self, size: int, question: Question) -> None:
        def unless_busy() -> None:
            if self._compiling.acquire(blocking=False):
                try:
                    self.compile(size, question, has_callers=True)
                finally:
                    self._compiling.release()

        # A daemon that is inside the compiler when Python exits would crash the process.
        threading.Thread(target=unless_busy, daemon=False).start()

    def _load_dense(self, has_callers: bool) -> DenseForm:
        """A session holds up its callers while its graph grows, so they get a new one when done."""
        servable = Servable(self._folder) if has_callers else self.servable
        self._dense = dense = DenseForm(self._folder, servable)
        self.servable = servable
        return dense

    def _plain(self, question: Question) -> Inputs:
        return self.servable.predict("rank", rank_inputs(question))


def _check_equal(outputs: Inputs, expected: Inputs) -> None:
    for name, values in expected.items():
        if not np.allclose(outputs[name], values, rtol=_TOLERANCE, atol=_TOLERANCE):
            gap = np.abs(outputs[name] - values).max()
            raise ArithmeticError(f"{name} is up to {gap:.2g} from the SavedModel's")
