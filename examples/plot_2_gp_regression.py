"""
Gaussian process regression with the NTK
========================================

:class:`~sknbandit.NTK` is an ordinary scikit-learn kernel, so it can be scaled, summed
and tuned by marginal likelihood. Here it predicts the progress of diabetes, with error
bars.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sknbandit import NTK


def regressor(kernel):
    gp = GaussianProcessRegressor(1.0 * kernel + WhiteKernel(), normalize_y=True)
    return make_pipeline(StandardScaler(), gp)  # the NTK is not stationary


X, y = load_diabetes(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
for kernel in (RBF(), NTK()):
    model = regressor(kernel).fit(X_train, y_train)
    mean, std = model.predict(X_test, return_std=True)
    covered = np.mean(abs(y_test - mean) < 1.96 * std)
    print(model[-1].kernel_)
    print(f"  R² {model.score(X_test, y_test):.2f}; 95% intervals hold {covered:.0%}")

_, ax = plt.subplots(layout="constrained")
order = np.argsort(mean)
low, high = (mean - 1.96 * std)[order], (mean + 1.96 * std)[order]
ax.fill_between(range(len(order)), low, high, alpha=0.2, label="95% interval")
ax.plot(mean[order], label="NTK's prediction")
ax.plot(y_test[order], "k.", label="Observed")
ax.set(xlabel="Test patients, by prediction", ylabel="Progress after a year")
ax.legend()
plt.show()

# %%
# One dimension shows how the two differ. The NTK's functions are rough, like a ReLU
# network's, so it takes a kink in its stride. The RBF needs a short length scale for
# the kink, and then falls back to the mean where the data end.

rng = np.random.default_rng(0)
x, grid = rng.uniform(-2, 2, (40, 1)), np.linspace(-3, 3, 300)
y = np.minimum(3 * abs(x[:, 0]), 2) + 0.1 * rng.standard_normal(40)

_, axes = plt.subplots(1, 2, figsize=(9, 3.5), sharey=True, layout="constrained")
for ax, kernel in zip(axes, (RBF(0.3), NTK()), strict=True):
    mean, std = regressor(kernel).fit(x, y).predict(grid[:, None], return_std=True)
    ax.fill_between(grid, mean - 1.96 * std, mean + 1.96 * std, alpha=0.2)
    ax.plot(grid, mean)
    ax.plot(x, y, "k.")
    ax.set(title=type(kernel).__name__, xlabel="x")
plt.show()
