"""
Finite against infinite width
=============================

How wide must a network be to behave like its kernel? We compare the kernels first, and
then the policies, on handwritten digits.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

from sknbandit import NNUCB, NTK, NTKUCB, EmpiricalNTK, RegretDisplay, compare
from sknbandit.environments import ClassificationEnv

X, y = load_digits(return_X_y=True)
X = (X - X.mean(axis=0)) / 16

# %%
# The inner products of a network's gradients approach the NTK as ``1 / sqrt(width)``.

widths, limit, errors = 2 ** np.arange(3, 13), NTK(depth=1)(X[:100]), []
for width in widths:
    kernels = [EmpiricalNTK(depth=1, width=width, random_state=k) for k in range(10)]
    errors.append(np.mean([abs(kernel(X[:100]) - limit) for kernel in kernels]))

_, ax = plt.subplots(layout="constrained")
ax.loglog(widths, errors, "o", label="EmpiricalNTK, mean of 10 seeds")
ax.loglog(widths, errors[-1] * np.sqrt(widths[-1] / widths), "--", label="Slope -1/2")
ax.set(xlabel="Width", ylabel="Mean distance from the NTK")
ax.legend()
plt.show()

# %%
# A wider network makes fewer mistakes. The kernel needs no training, and plays these
# rounds in a small part of a network's time.

policies = {f"NNUCB, width {width}": NNUCB(width=width) for width in (4, 128)}
policies["NTKUCB"] = NTKUCB(depth=1)
results = compare(policies, ClassificationEnv(X, y), 400, n_repeats=3, random_state=0)
print(results)

display = RegretDisplay.from_results(results)
display.ax_.set(ylabel="Wrong guesses")
plt.show()
