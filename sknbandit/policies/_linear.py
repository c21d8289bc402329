"""The linear baseline."""

from __future__ import annotations

from collections.abc import Callable

from .._protocols import Posterior
from .._validation import check_number
from ..posteriors import LinearBlock, LinearGeometry
from ._adaptive import Forgetting
from ._docs import documented


@documented
class LinUCB(Forgetting):
    """Upper confidence bounds from ridge regression (Li et al. 2010).

    The weights have a standard normal prior, so the ridge penalty is ``sigma²``. A
    round costs O(n_features²), however many rows have been learned.

    Parameters
    ----------
    bias : float, default=1.0
        A constant feature that is appended to each row; 0 for no intercept.
    {parameters}

    {attributes}

    Examples
    --------
    >>> from sknbandit import LinUCB
    >>> policy = LinUCB().fit([[-1.0], [0.0], [1.0]], [0.0, 1.0, 2.0])
    >>> policy.select([[-0.5], [0.5]])
    1
    """

    bias: float = 1.0

    def _prior(
        self, n_features: int, *, arms: bool, seed: Callable[[], int]
    ) -> Posterior:
        geometry = LinearGeometry(check_number(self.bias, "bias"))
        return self._process(geometry, LinearBlock())
