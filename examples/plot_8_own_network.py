"""
Your own torch network
======================

A shop offers one of ten bundles of six items. A bundle's worth does not depend on the
order in which its items are listed. No kernel here knows that, but a network can: it
scores each item with the same layers, and adds up the scores.
"""

import matplotlib.pyplot as plt
import numpy as np
import torch

from sknbandit import NNUCB, NTKUCB, RegretDisplay, compare
from sknbandit.environments import FunctionEnv

N_ITEMS, N_TRAITS = 6, 3


def worth(bundles):
    """Items sell if their price suits their quality, and if they are novel."""
    price, quality, novelty = bundles.reshape(-1, N_ITEMS, N_TRAITS).transpose(2, 0, 1)
    return (np.maximum(novelty, 0) - abs(price - quality)).mean(axis=1)


class BundleNetwork(torch.nn.Module):
    """Maps a batch of rows to one number each."""

    def __init__(self):
        super().__init__()
        self.item = torch.nn.Sequential(
            torch.nn.Linear(N_TRAITS, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1)
        )

    def forward(self, bundles):
        return self.item(bundles.view(-1, N_ITEMS, N_TRAITS)).sum(dim=1)


# %%
# The policy copies the module, trains the copy for the mean, and takes the uncertainty
# from its gradients. The weights that you give it are its starting point.

torch.manual_seed(0)
policies = {
    "NNUCB": NNUCB(),
    "NTKUCB": NTKUCB(),
    "NNUCB with BundleNetwork": NNUCB(network=BundleNetwork()),
}
bundles = np.random.default_rng(0).standard_normal((5000, N_ITEMS * N_TRAITS))
env = FunctionEnv(worth, pool=bundles, noise=0.1)
results = compare(policies, env, 300, n_repeats=3, random_state=0)
print(results)

RegretDisplay.from_results(results)
plt.show()
