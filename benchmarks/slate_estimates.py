"""The slate estimates against Open Bandit Pipeline's, on the same weights.

It pins old versions of Python and of much else, so install it with
`pip install --no-deps --ignore-requires-python obp==0.5.7 seaborn`.
"""

import numpy as np
from common import report
from obp.ope import SelfNormalizedSlateRewardInteractionIPS, SlateRewardInteractionIPS

from sknbandit import ArmBandit, KernelTS, make_log, off_policy_value

N_ROUNDS, N_ARMS, N_SLOTS = 5000, 5, 3

rng = np.random.default_rng(0)
X, rounds = rng.normal(size=(N_ROUNDS, N_ARMS)), np.arange(N_ROUNDS)
logger = ArmBandit(KernelTS(epsilon=0.7), arms=range(N_ARMS), random_state=0)
logger.fit(X[:20], make_log(rounds[:20] % N_ARMS, rng.random(20)))
target = ArmBandit(KernelTS(epsilon=0.3), arms=range(N_ARMS))
target.fit(X[:50], make_log(rounds[:50] % N_ARMS, X[rounds[:50], rounds[:50] % N_ARMS]))
slates, logged = logger.select(X, top_k=N_SLOTS, return_proba=True)
clicks = 1.0 * (X[rounds[:, None], slates] > rng.normal(1, 1, slates.shape))

chances, left = np.empty(slates.shape), np.ones(X.shape, dtype=bool)
for k, arms in enumerate(slates.T):
    chances[:, k] = target.select_proba(X, available=left)[rounds, arms]
    left[rounds, arms] = False
for method, peer in [
    ("ips", SlateRewardInteractionIPS),
    ("snips", SelfNormalizedSlateRewardInteractionIPS),
]:
    theirs = peer(len_list=N_SLOTS).estimate_policy_value(
        slate_id=rounds.repeat(N_SLOTS),
        reward=clicks.ravel(),
        position=np.tile(np.arange(N_SLOTS), N_ROUNDS),
        pscore_cascade=logged.cumprod(axis=1).ravel(),
        evaluation_policy_pscore_cascade=chances.cumprod(axis=1).ravel(),
    )
    ours = off_policy_value(target, X, make_log(slates, clicks, logged), method=method)
    report(
        f"{method}: {ours.value:.6f}, less theirs",
        abs(ours.value - theirs),
        at_most=1e-9,
    )
