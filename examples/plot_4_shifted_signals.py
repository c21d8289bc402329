"""
The CNTK on shifted signals
===========================

A sensor records one turn of a machine, starting at any angle. The shape of a pulse
tells which of three repairs it needs, and its position tells nothing. We hear only
whether the repair worked.
"""

import matplotlib.pyplot as plt
import numpy as np

from sknbandit import CNNUCB, CNTKUCB, NTKUCB, RegretDisplay, compare
from sknbandit.environments import ClassificationEnv

pulses = {
    "bearing": [2, -2, 2, -2, 0, 0],
    "shaft": [1, 2, 1, -1, -2, -1],
    "gear": [2, 0, -2, 0, 2, -2],
}
rng = np.random.default_rng(0)
faults = rng.choice(list(pulses), 600)
signals = 0.3 * rng.standard_normal((600, 32))
for signal, fault in zip(signals, faults, strict=True):
    signal += np.roll(np.pad(pulses[fault], (0, 26)), rng.integers(32))

_, axes = plt.subplots(1, 3, figsize=(9, 2.8), sharey=True, layout="constrained")
for ax, fault in zip(axes, pulses, strict=True):
    ax.plot(signals[faults == fault][:2].T)
    ax.set(title=f"Two signals: {fault}", xlabel="Sample")
plt.show()

# %%
# The NTK has to learn each pulse at each of 32 positions. To the CNTK, and to the
# network that it is the limit of, all shifts of a signal are the same signal.

policies = {"NTKUCB": NTKUCB(), "CNNUCB": CNNUCB(), "CNTKUCB": CNTKUCB()}
env = ClassificationEnv(signals, faults)
results = compare(policies, env, 300, n_repeats=3, random_state=0)
print(results)

display = RegretDisplay.from_results(results)
display.ax_.set(ylabel="Wrong repairs")
plt.show()
