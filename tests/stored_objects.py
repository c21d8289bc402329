"""What users store besides fitted policies, and what each object must still do."""

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import WhiteKernel
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

import sknbandit as sb
from sknbandit import environments, rules, theory

# No generator: numpy may change its streams.
X = np.sin(np.arange(120.0) ** 2).reshape(40, 3)
Y = X[:, 0] * X[:, 1] + X[:, 2]
ACTIONS = np.take(["a", "b"], np.arange(40) % 2)
LOG = sb.make_log(ACTIONS, Y, np.full(40, 0.5))
TABLE = pd.DataFrame(
    {
        "age": [np.nan, *X[1:, 0]],
        "shop": pd.Categorical([7, 3, None, 3] * 10),
        "plan": ["basic", "plus", "plus", "free"] * 10,
    },
    index=np.arange(40) + 100,
)
NUMBERS = pd.DataFrame(X, columns=["u", "v", "w"])
BELIEF = rules.Belief(X[:2], abs(X[2:4]), np.ones((2, 3), bool), t=9)
TRUSTED = [theory.gp_beta, theory.sup_beta]


def first_column(rows):
    return rows[:, 0]


def estimators():
    """Those that `save` takes too."""
    public = [getattr(sb, name) for name in sb.__all__]
    unfitted = [
        kind()
        for kind in public
        if isinstance(kind, type)
        and issubclass(kind, BaseEstimator)
        and kind is not sb.Pipeline
    ]
    linear = sb.ArmBandit(sb.LinUCB(), random_state=0)
    scaled = sb.make_pipeline(SimpleImputer(), StandardScaler(), sb.LinUCB())
    gp = GaussianProcessRegressor(2.0 * sb.NTK() + WhiteKernel(), optimizer=None)
    online = GridSearchCV(sb.LinUCB(), {"beta": [1.0]}, scoring=sb.online_scorer())
    logged = GridSearchCV(linear, {"policy__beta": [1.0]}, cv=2)
    logged.set_params(scoring=sb.off_policy_scorer("ips"))
    return {
        "unfitted": [*unfitted, sb.make_pipeline(StandardScaler(), sb.NTKUCB())],
        "kernels": [sb.NTK(3), sb.CNTK(), sb.EmpiricalNTK(width=4, random_state=0)],
        "rules": [getattr(rules, n)() for n in sorted(rules.__all__) if n != "Belief"],
        "limits": sb.Limits(cost={"a": 2}, budget=9, share={"b": (0.1, 1)}),
        "schedules": [sb.LinUCB(beta=beta).fit(X, Y) for beta in TRUSTED],
        "holders": [gp.fit(X, Y), SVR(kernel=sb.NTK()).fit(X, Y), scaled.fit(X, Y)],
        "searches": [online.set_params(cv=2).fit(X, Y), logged.fit(X, LOG)],
        "class-weight": sb.Policy(LogisticRegression(class_weight={True: 9, False: 1})),
        "table-bandit": sb.ArmBandit(random_state=0).fit(TABLE, LOG),
        "table-regressor": sb.NTKRegressor().fit(NUMBERS, Y),
        "table-classifier": sb.NTKClassifier().fit(NUMBERS, Y > 0),
    }


def others():
    """Those that are only pickled."""
    env = environments.FunctionEnv(first_column, pool=X, n_arms=3)
    bandit = sb.ArmBandit(sb.LinUCB(), arms=["a", "b"], random_state=0).fit(X, LOG)
    test = sb.Experiment("test", bandit, url="sqlite://", window=10, control="a")
    for now in 0, 20, 40:
        decisions = test.decide(X, now=now)
        test.reward(decisions.id[::3], 1, now=now)
    comparison = sb.compare({"lin": sb.LinUCB()}, env, 9, n_repeats=2, random_state=0)
    estimate = sb.off_policy_value(bandit, X + 1, LOG, method="ips")
    labelled = pd.Series(Y, TABLE.index)
    return {
        "environments": [
            env,
            environments.ClassificationEnv(X, ACTIONS),
            environments.GPEnv(sb.NTK(), pool=X),
            environments.RKHSEnv(sb.NTK(), 1.0, pool=X),
        ],
        "results": [
            env.sample(3, random_state=0),
            comparison["lin"][0],
            sb.replay(bandit, X + 1, LOG, random_state=0),
            estimate,
            decisions,
            BELIEF,
            theory.spectrum(sb.NTK(), 3, n_degrees=3),
            theory.fit_power_law([1, 4, 9]),
            theory.max_information_gain(sb.NTK(), X, 2, 1.0),
        ],
        "comparison": comparison,
        "report": test.report(now=60),
        "logs": [LOG, sb.make_log(ACTIONS, labelled), test.log(now=60)[1]],
        "displays": [
            sb.RegretDisplay({"a": abs(Y)}),
            sb.InformationGainDisplay({"a": abs(Y)}),
            sb.CandidatesDisplay(Y[:3], abs(Y[:3])),
            sb.OffPolicyDisplay({"a": estimate}),
            sb.ArmEffectsDisplay(Y[:3], X[:3, :2], abs(X[:3, :2]), arms=["a", "b"]),
        ],
        "warning": sb.BanditWarning("Look."),
    }
