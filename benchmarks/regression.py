"""NTKRegressor and NTKClassifier at their defaults, beside CatBoost and others."""

import contextlib
import multiprocessing
import os
import resource
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from common import load_raw, main, report
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from sknbandit import CNTK, NTKClassifier, NTKRegressor

SEEDS = range(int(os.environ.get("SEEDS", 3)))
TABLES = [
    *("ames", "checks", "concrete", "deliveries", "diamonds", "hotels", "wages"),
    *("graphs2015", "qbf2011", "jester", "meats"),
]
CLASSES = "adult", "churn", "hpc", "spambase", "phoneme", "magic"
CATBOOST = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
DIGITS = {
    "NTKClassifier()": NTKClassifier(random_state=0),
    "SVC(C=10)": SVC(C=10, cache_size=2000),
    "Nystroem with 4,000 rows, and Ridge": make_pipeline(
        Nystroem(gamma=0.0135, n_components=4000, random_state=0), RidgeClassifier(0.01)
    ),
}


def digits(name, folder):
    X, y = load_raw("mnist", folder)
    model = DIGITS[name]
    X, start = (X / 255).astype(np.float32), time.perf_counter()
    accuracy = model.fit(X[:60_000], y[:60_000]).score(X[60_000:], y[60_000:])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return accuracy, time.perf_counter() - start, peak


def mnist(folder):
    """Each in a process of its own. The time includes the 10,000 predictions."""
    for name in DIGITS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as fresh:
            accuracy, seconds, peak = fresh.submit(digits, name, folder).result()
        report(
            f"{name}: {seconds:.0f} s, {peak:.1f} GB; right", accuracy, at_least=0.98
        )


def convolutions(folder):
    X, y = load_raw("mnist", folder)
    model = NTKClassifier(CNTK(image_shape=(28, 28)), random_state=0).fit(
        X[:2000] / 255, y[:2000]
    )
    accuracy = model.score(X[60_000::5] / 255, y[60_000::5])
    report("The CNTK on 2,000 digits: right of 2,000 others", accuracy, at_least=0.97)


def peers():
    return {
        "NTKRegressor": NTKRegressor(random_state=0),
        "boosting": HistGradientBoostingRegressor(random_state=0),
        "forest": RandomForestRegressor(max_features=1 / 3, n_jobs=-1, random_state=0),
    }


def friedman(folder):
    X, truth = make_friedman1(34_000, random_state=0)
    y, models = np.random.default_rng(0).normal(truth), peers()
    for name, model in models.items():
        errors = model.fit(X[:24_000], y[:24_000]).predict(X[24_000:]) - truth[24_000:]
        report(f"Friedman 1, {name}: error", np.sqrt(np.mean(errors**2)))
    mean, std = models["NTKRegressor"].predict(X[24_000:], return_std=True)
    report("  90% intervals cover", np.mean(abs(mean - y[24_000:]) < 1.645 * std))


def table(name, folder):
    """Return a raw table and its target: in the folder real, the first arm's reward."""
    if (path := folder / "real" / f"{name}.npz").exists():
        with np.load(path) as data:
            return pd.DataFrame(data["X"]).rename(columns=str), data["R"][:, 0]
    for path in folder / "tables" / f"{name}.csv.gz", folder / f"{name}.csv.gz":
        if path.exists():
            X = pd.read_csv(path, parse_dates=["arrival_date"] * (name == "hotels"))
            return X.iloc[:, :-1], X.iloc[:, -1].to_numpy()
    X, y = load_raw(name, folder)
    return pd.DataFrame(X).rename(columns=str), y


def splits(n_rows, most=None):
    """Give the training and test rows of each seed: three quarters and the rest."""
    for seed in SEEDS:
        order = np.random.default_rng(seed).permutation(n_rows)[:most]
        yield np.split(order, [3 * len(order) // 4])


def for_catboost(X):
    """Return the table with each date as three numbers, and its columns of strings."""
    for name in X.select_dtypes("datetime"):
        dates = X[name].dt
        parts = {"weekday": dates.day_of_week, "day": dates.day_of_year}
        X = X.assign(**parts, **{name: X[name].astype("int64")})
    strings = list(X.select_dtypes(exclude=["number", "bool"]))
    return X.fillna(dict.fromkeys(strings, "missing")), strings


def timed_fit(model, X, y, **options):
    with threadpool_limits(1):
        start = time.process_time()
        model.fit(X, y, **options)
        return time.process_time() - start


def geometric_mean(values):
    return np.exp(np.mean(np.log(values), axis=0))


def tables(folder):
    from catboost import CatBoostRegressor

    NTKRegressor().fit(*make_friedman1(50))  # to load the compiled code
    print(
        "| Table | Rows x columns | CatBoost's RMSE | Ours over it | Time | Coverage |"
    )
    ratios = {}
    for name in TABLES:
        X, y = table(name, folder)
        (encoded, strings), runs = for_catboost(X), []
        for train, test in splits(len(y)):
            ours, peer = NTKRegressor(random_state=0), CatBoostRegressor(**CATBOOST)
            seconds = timed_fit(ours, X.iloc[train], y[train])
            theirs = timed_fit(
                peer, encoded.iloc[train], y[train], cat_features=strings
            )
            mean, std = ours.predict(X.iloc[test], return_std=True)
            errors = mean - y[test], peer.predict(encoded.iloc[test]) - y[test]
            rmses = np.sqrt(np.mean(np.square(errors), axis=1))
            runs.append([*rmses, seconds, theirs, np.mean(abs(errors[0]) < 1.96 * std)])
        error, their_error, seconds, theirs, coverage = np.mean(runs, axis=0)
        ratios[name] = error / their_error, seconds / theirs
        print(
            f"| {name} | {len(train):,} x {X.shape[1]} | {their_error:.4g} |",
            f"{error / their_error:.3f} | {seconds / theirs:.2f} | {coverage:.1%} |",
            flush=True,
        )
    error, seconds = geometric_mean([ratios[name] for name in TABLES[:-1]])
    report("RMSE over CatBoost's, without meats", error, at_most=0.98)
    report("CPU time over CatBoost's, likewise", seconds, at_most=1)


def classes(folder):
    from catboost import CatBoostClassifier

    print("| Set | CatBoost's log loss | Ours over it | Time |")
    ratios = []
    for name in CLASSES:
        X, y = table(name, folder)
        (encoded, strings), runs = for_catboost(X), []
        for train, test in splits(len(y), 8000):
            ours, peer = NTKClassifier(random_state=0), CatBoostClassifier(**CATBOOST)
            seconds = timed_fit(ours, X.iloc[train], y[train])
            theirs = timed_fit(
                peer, encoded.iloc[train], y[train], cat_features=strings
            )
            loss = log_loss(y[test], ours.predict_proba(X.iloc[test]))
            their_loss = log_loss(y[test], peer.predict_proba(encoded.iloc[test]))
            runs.append([loss, their_loss, seconds, theirs])
        loss, their_loss, seconds, theirs = np.mean(runs, axis=0)
        ratios.append(loss / their_loss)
        row = f"{their_loss:.4f} | {ratios[-1]:.3f} | {seconds / theirs:.2f}"
        print(f"| {name} | {row} |", flush=True)
    report("Log loss over CatBoost's", geometric_mean(ratios), at_most=1)


def xrfm(folder):
    """The recursive feature machine of the package xrfm, on the splits of `classes`.

    It gets standardised numbers and indicators, and a fifth of the rows to validate.
    """
    import torch
    from xrfm import xRFM

    torch.set_num_threads(1)
    for name in CLASSES:
        X, y = table(name, folder)
        X = scale(pd.get_dummies(X).to_numpy(float)).astype(np.float32)
        y, losses = np.unique(y, return_inverse=True)[1], []
        for train, test in splits(len(y), 8000):
            held, rest = np.split(train, [len(train) // 5])
            model = xRFM(device="cpu", verbose=False, random_state=0)
            with contextlib.redirect_stdout(None):
                model.fit(X[rest], y[rest], X[held], y[held])
            losses.append(log_loss(y[test], model.predict_proba(X[test])))
        report(f"{name}: xrfm's log loss", np.mean(losses))


def growth(folder):
    found = []
    for n in (50_000, 500_000):
        X, y = make_friedman1(n, noise=1.0, random_state=0)
        tracemalloc.start()
        start = time.perf_counter()
        NTKRegressor(random_state=0).fit(X, y)
        found.append(
            [time.perf_counter() - start, tracemalloc.get_traced_memory()[1] / 1e6]
        )
        tracemalloc.stop()
    (few, small), (many, large) = found
    report(
        f"500,000 rows over 50,000: {many:.0f} s over {few:.0f}", many / few, at_most=10
    )
    report(f"  memory beyond the data: {large:.0f} MB over {small:.0f}", large / small)


if __name__ == "__main__":
    main(
        __doc__,
        friedman,
        tables,
        classes,
        growth,
        convolutions,
        mnist,
        on_request=[xrfm],
    )
