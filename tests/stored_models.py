"""Small models in the middle of their work, and what they do next."""

import numpy as np
import pandas as pd
import torch
from helpers import ESTIMATORS, POLICIES, small
from sklearn.gaussian_process.kernels import RBF
from sklearn.linear_model import BayesianRidge
from torch import nn

import sknbandit as sb

# No generator: numpy may change its streams.
X = np.sin(np.arange(240.0) ** 2).reshape(80, 3)
Y = X[:, 0] * X[:, 1] + X[:, 2]
LOG = sb.make_log(np.take(["a", "b"], np.arange(80) % 2), Y)
ROUNDS = X.reshape(20, 4, 3)

WORDS = [
    "the",
    "parcel",
    "came",
    "late",
    "and",
    "damaged",
    "but",
    "support",
    "was",
    "quick",
    "kind",
    "helpful",
]
TABLE = pd.DataFrame(
    {
        "number": np.where(X[:, 1] > 0.9, np.nan, X[:, 0]),
        "shop": [f"shop{k % 7}" for k in range(80)],
        "when": pd.date_range("2030-01-01", periods=80, freq="13h"),
        "note": [" ".join([*WORDS[k % 9 : 12 - k % 4], f"no{k}"]) for k in range(80)],
    }
)


class OwnPolicy(sb.LinUCB):
    """With a method of its own, it gets a clone for each arm."""

    def predict(self, X):
        return super().predict(X)


TRUSTED = [OwnPolicy, nn.Sequential, nn.Linear, nn.Tanh]


def models():
    found = {}
    for kind in POLICIES:
        options = {"budget": 4, "decay": 0.99, "width": 8, "beta": 0.01, "depth": 1}
        known = {k: v for k, v in options.items() if k in kind().get_params()}
        policy = found[kind.__name__] = small(kind, epsilon=0.5, **known)
        policy.partial_fit(X[:40], Y[:40]).select(ROUNDS)  # their rewards are to come
    ntk = sb.NTKUCB(epsilon=0.5, budget=4, random_state=0)
    bandit = sb.ArmBandit(ntk).fit(X[:40], LOG[:40]).add_arm(7).remove_arm("a")
    found |= {
        "ArmBandit": bandit,
        "BanditClassifier": sb.BanditClassifier(ntk).fit(X[:20], Y[:20] > 0),
        "GradientFeatures": sb.GradientFeatures(width=4, random_state=0).fit(X),
        "NTKClassifier": sb.NTKClassifier().fit(X[:20], Y[:20] > 0),
        "NTKRegressor": sb.NTKRegressor(budget=8, random_state=0).fit(X, Y),
        "Pipeline": small(sb.Pipeline).fit(X[:9], Y[:9]),
        "TableEmbedding": sb.TableEmbedding().fit(X, Y),
    }
    own = sb.ArmBandit(OwnPolicy(epsilon=0.5), random_state=0)
    found["ArmBandit-OwnPolicy"] = own.fit(X[:40], LOG[:40])
    module = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))
    for weight in module.parameters():
        weight.data.view(-1)[:] = torch.linspace(-1, 1, weight.numel())
    found["NNUCB-module"] = small(sb.NNUCB, network=module).partial_fit(X[:9], Y[:9])
    for kernel in (RBF(), sb.EmpiricalNTK(width=8)):
        policy = sb.KernelUCB(kernel, random_state=0).fit(X[:9], Y[:9])
        found[f"KernelUCB-{type(kernel).__name__}"] = policy
    # With an intercept, its std differs between sklearn's versions.
    ridge = sb.Policy(BayesianRidge(fit_intercept=False), random_state=0)
    found["Policy-BayesianRidge"] = ridge.fit(X[:9], Y[:9])
    paired = sb.ArmBandit(sb.LinUCB(), arms=["a", "b"], arm_features=[0.0, 1.0])
    found["ArmBandit-features"] = paired.reseed(0).partial_fit(X[:40], LOG[:40])
    auto = sb.ArmBandit(sb.AutoPolicy(budget=2), arms=["a", "b"], arm_features=[0, 1])
    clicks = sb.make_log(np.take(["a", "b"], np.arange(40) % 2), Y[:40] > 0)
    found["ArmBandit-AutoPolicy"] = auto.reseed(0).partial_fit(X[:40], clicks)
    found |= table_models()
    assert {kind.__name__ for kind in ESTIMATORS} <= found.keys()
    return found


def table_models():
    """Those with dates and text; the bandit has a changed price and a waiting row."""
    # No data frame: an older pandas could not unpickle it.
    items = {"a": {"price": 1.0, "kind": "x"}, "b": {"price": 2.0, "kind": "y"}}
    shop = sb.ArmBandit(arms=["a", "b"], arm_features=[*items.values()], random_state=0)
    shop.partial_fit(TABLE[:70], LOG[:70])
    shop.set_arms(items | {"a": {"price": 3.0, "kind": "x"}})
    return {
        "ArmBandit-table": shop.partial_fit(TABLE[70:71], LOG[70:71]),
        "NTKRegressor-table": sb.NTKRegressor().fit(TABLE[9:], Y[9:]),
        "TableEmbedding-table": sb.TableEmbedding().fit(TABLE, Y),
    }


def carry_on(model):
    """Return choices, and numbers before and after more learning."""
    return _carry_on(model, TABLE if hasattr(model, "feature_names_in_") else X)


def _carry_on(model, X):
    if isinstance(model, sb.GradientFeatures | sb.TableEmbedding):
        return [], model.transform(X[:1]).ravel().tolist()
    if isinstance(model, sb.NTKClassifier):
        return model.predict(X).tolist(), model.predict_proba(X[:2]).ravel().tolist()
    if isinstance(model, sb.NTKRegressor):
        return [], np.ravel(model.predict(X[:2], return_std=True)).tolist()
    if isinstance(model, sb.BanditClassifier):
        return model.partial_fit(X[20:40], Y[20:40] > 0).regret_.tolist(), []
    if isinstance(model, sb.ArmBandit):
        choices, predict, y = model.select(X), model.predict_rewards, LOG
    else:
        choices, predict, y = model.select(ROUNDS), model.predict, Y
    before = predict(X[:2], return_std=True)
    model.partial_fit(X[40:], y[40:])
    return choices.tolist(), np.ravel(
        [before, predict(X[:2], return_std=True)]
    ).tolist()
