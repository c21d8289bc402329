"""
Routing by free text
====================

Each prompt goes to a small language model, which is cheap, or to a large one. The small
one answers chat well, but fails at code and mathematics. The bandit gets each request
as a dict with the raw prompt, and learns which words call for the large model. Nothing
is downloaded or fitted beforehand.
"""

import datetime

import matplotlib.pyplot as plt
import numpy as np

from sknbandit import ArmBandit, make_log

TOPICS = {
    "chat": "recipe holiday poem birthday film gift dinner joke song garden",
    "code": "python compile segfault regex thread pointer query stack lambda debug",
    "maths": "prove integral prime matrix theorem limit derivative lemma sum bound",
}
FILLER = "please can you help me with this the a about my for today quickly thanks"
# The chance of a good answer less the cost, for the small and the large model.
VALUES = {"chat": [0.85, 0.6], "code": [0.3, 0.6], "maths": [0.2, 0.6]}
MODELS = np.array(["small", "large"])
rng = np.random.default_rng(0)


def new_request(topic, t):
    words = [*rng.choice(TOPICS[topic].split(), 3), *rng.choice(FILLER.split(), 8)]
    return {
        "prompt": " ".join(rng.permutation(words)),
        "sent": datetime.datetime(2030, 3, 1) + datetime.timedelta(minutes=7 * t),
        "plan": rng.choice(["free", "pro", None]),
        "user": f"user-{rng.integers(10**9)}",
    }


bandit, regret = ArmBandit(arms=MODELS, random_state=0), []
for start in range(0, 2000, 25):
    topics = rng.choice(list(TOPICS), 25)
    requests = [new_request(topic, start + t) for t, topic in enumerate(topics)]
    chosen = bandit.select(requests)
    values = np.array([VALUES[topic] for topic in topics])
    earned = values[chosen[:, None] == MODELS]
    bandit.partial_fit(requests, make_log(chosen, rng.random(25) < earned))
    regret += list(values.max(axis=1)[:, None] - np.c_[earned, values])

print(bandit.column_types_)

# %%
# It now routes prompts that it has never seen.

for prompt in ["A poem for my birthday", "Debug this Python regex", "Prove the lemma"]:
    print(prompt, "->", bandit.predict(requests[-1] | {"prompt": prompt})[0])

# %%
# Regret is the reward lost against the best model for each prompt. A fixed choice keeps
# losing at the same rate, whereas the bandit's curve flattens.

_, ax = plt.subplots(figsize=(6, 3.5), layout="constrained")
ax.plot(np.cumsum(regret, axis=0), label=["Bandit", "Always small", "Always large"])
ax.set(xlabel="Request", ylabel="Cumulative regret")
ax.legend()
plt.show()
