"""The model of `AutoPolicy`: Gaussian processes whose priors are fitted to the rewards.

Each module builds on those above it. doc/mathematics.md states the model and lists its
constants.

- `_history`: the table of training rows, and when a refit is due.
- `_likelihoods`: how a reward depends on a latent function.
- `_features`: from raw columns to the features of that function.
- `_prior`: the hyperparameters, and the prior variances that they give.
- `_catalogue`: the arms' features, now and when each row was learned.
- `_process`: the posterior under a fixed prior: prediction and online updates.
- `_evidence`: the marginal likelihood, and its optimiser.
- `_refit`: fitting the features, the prior and the posterior anew.
- `_model`: `AutoModel`, which ties these together.
"""

from ._history import AutoSettings
from ._likelihoods import check_admitted
from ._model import AutoModel

__all__ = ["AutoModel", "AutoSettings", "check_admitted"]
