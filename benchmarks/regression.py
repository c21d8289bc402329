"""NTKRegressor and NTKClassifier at their defaults, beside sklearn's models."""

import importlib
import multiprocessing
import resource
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from common import load_raw, main, report
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from sknbandit import CNTK, NTKClassifier, NTKRegressor

DIGITS = {
    "NTKClassifier()": NTKClassifier(random_state=0),
    "SVC(C=10)": SVC(C=10, cache_size=2000),
    "Nystroem with 4,000 rows, and Ridge": make_pipeline(
        Nystroem(gamma=0.0135, n_components=4000, random_state=0), RidgeClassifier(0.01)
    ),
    "GPyTorch with 500 rows": None,  # it is in the extra `peers`
}


def digits(name, folder):
    X, y = load_raw("mnist", folder)
    model = DIGITS[name] or importlib.import_module("gpytorch_peer").Classifier()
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


def tables(folder):
    """The first arm's reward in some tables of real.py; a quarter of the rows test."""
    found = {"diabetes": load_diabetes(return_X_y=True, scaled=False)}
    for name in ("bnsl", "qbf2011", "graphs2015", "jester"):
        with np.load(folder / "real" / f"{name}.npz") as data:
            found[name] = (
                SimpleImputer(strategy="median").fit_transform(data["X"]),
                data["R"][:, 0],
            )
    for name, (X, y) in found.items():
        test, train = np.split(
            np.random.default_rng(0).permutation(len(y)), [len(y) // 4]
        )
        scores = [
            m.fit(X[train], y[train]).score(X[test], y[test]) for m in peers().values()
        ]
        print(
            f"| {name} | {len(train):,} x {X.shape[1]} |",
            *(f"{s:.3f} |" for s in scores),
        )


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
        f"500,000 rows over 50,000: {many:.0f} s over {few:.0f}", many / few, at_most=11
    )
    report(f"  memory beyond the data: {large:.0f} MB over {small:.0f}", large / small)


if __name__ == "__main__":
    main(__doc__, friedman, tables, growth, convolutions, mnist)
