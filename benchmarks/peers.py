"""NTKUCB at its defaults against other libraries, each tuned for each data set.

Run it with `make peers`, which installs them. It writes the tables in doc/tables.
Finished runs of the peers are kept, so an interrupted command goes on from there.
"""

import functools
import time
from pathlib import Path

import numpy as np
from common import OPENML, best_times, parser, report, rounds
from joblib import Memory, Parallel, delayed
from peer_players import ContextualBandits, MABWiser, Ours, VowpalWabbit, play
from sklearn.gaussian_process.kernels import RBF
from tqdm import tqdm

from sknbandit import NTK, NTKUCB, KernelUCB, simulate
from sknbandit.environments import Rounds

HERE, SEEDS = Path(__file__).parent, (0, 1, 2)
cached_rounds = functools.lru_cache(3)(rounds)


def grids(name, noisy):
    vowpal = [f"--epsilon {epsilon}" for epsilon in (0.02, 0.1)]
    vowpal += [f"--squarecb --gamma_scale {scale}" for scale in (10, 1000)]
    vowpal += ["--regcbopt --cb_min_cost -1 --cb_max_cost 0"]
    if name in ("shuttle", "magic", "pendigits"):
        vowpal += [f"{vowpal[k]} --cubic cca" for k in (0, 3)]
    found = {"Vowpal Wabbit": vowpal, "LinUCB": [0.1, 0.25, 0.5, 1.0, 2.0]}
    if not noisy:  # the length scale over the rows' spread, sigma and beta
        found["RBF KernelUCB"] = [
            (scale, *rest) for scale in (0.5, 1, 2) for rest in ((0.1, 0.25), (0.3, 1))
        ]
    return found | {"NTKUCB()": [None]}


class Fixed:
    def __init__(self, rounds):
        self.rounds = rounds

    def sample(self, n_rounds, random_state):
        return self.rounds


def mistakes(folder, name, noisy, seed, player, setting):
    X, y = cached_rounds(name, folder, 5000, seed)
    n_arms = max(y) + 1
    rewards = right = (y[:, None] == np.arange(n_arms)).astype(float)
    if noisy:
        luck = np.random.default_rng(1000 + seed).random((len(y), 1))
        rewards = (luck < np.where(right, 0.5, 0.1)).astype(float)
    if player in ("Vowpal Wabbit", "LinUCB"):
        if name == "mnist":
            X = X / np.linalg.norm(X, axis=1, keepdims=True)
        kind = ContextualBandits if player == "LinUCB" else VowpalWabbit
        return np.sum(play(kind(int(n_arms), seed, setting), X, rewards) != y)
    policy = NTKUCB()
    if setting is not None:  # the textbook's: independent arms, no normalising
        scale, sigma, beta = setting
        kernel = RBF(scale * np.sqrt(X.var(axis=0).sum()))
        policy = KernelUCB(
            kernel, sigma=sigma, beta=beta, normalize_y=False, budget=None
        )
    env = Fixed(Rounds(X, right, rewards, np.arange(n_arms)))
    return simulate(policy, env, len(y), random_state=seed).regret[-1]


def write_table(name, rows):
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    text = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    (HERE.parent / "doc" / "tables").mkdir(exist_ok=True)
    (HERE.parent / "doc" / "tables" / f"{name}.md").write_text(text, encoding="utf-8")
    print(text, flush=True)


def regret(folder, noisy):
    remembered = Memory(HERE / ".cache", verbose=0).cache(mistakes)
    cases = [
        (name, player, setting)
        for name in OPENML
        for player, grid in grids(name, noisy).items()
        for setting in grid
    ]
    finished = Parallel(-1, return_as="generator")(
        delayed(remembered if setting else mistakes)(
            folder, name, noisy, seed, player, setting
        )
        for name, player, setting in cases
        for seed in SEEDS
    )
    counts = np.reshape(
        list(tqdm(finished, total=len(cases) * len(SEEDS))), (len(cases), -1)
    )
    best = {}
    for (name, player, _), runs in zip(cases, counts, strict=True):
        best[name, player] = min(runs, best.get((name, player), runs), key=np.mean)
    players = list(grids("", noisy))
    rows = [["Set", *players]]
    for name in OPENML:
        cells = [best[name, player] for player in players]
        errors = [runs.std(ddof=1) / np.sqrt(len(runs)) for runs in cells]
        rows += [[name, *map("{:.0f} ± {:.0f}".format, np.mean(cells, axis=1), errors)]]
    means = np.array(
        [[best[name, player].mean() for player in players] for name in OPENML]
    )
    ratios = means[:, -1:] / means
    rows += [
        [
            "Ours over theirs, geometric mean",
            *map("{:.2f}".format, np.exp(np.log(ratios).mean(0))),
        ]
    ]
    rows += [["Ours over theirs, at worst", *map("{:.2f}".format, ratios.max(axis=0))]]
    write_table("noisy" if noisy else "clean", rows)


def clean(folder):
    regret(folder, False)


def noisy(folder):
    regret(folder, True)


def live(folder):
    kinds = {
        "MABWiser": MABWiser,
        "contextualbandits": ContextualBandits,
        "ArmBandit()": Ours,
    }
    rows = [["Milliseconds a round", *kinds]]
    for name, n_before in (("mnist", 5000), ("pendigits", 1000)):
        X, y = rounds(name, folder, n_before + 500, 0)
        rewards, cells = np.eye(10)[y], []
        for kind in kinds.values():
            # A linear model's round takes as long whatever came before.
            player, n = kind(10, 0), n_before if kind is Ours else 100
            play(player, X[:n], rewards[:n])
            time.sleep(0.3)
            start = time.perf_counter()
            play(player, X[n_before:], rewards[n_before:])
            cells += [f"{(time.perf_counter() - start) / 500 * 1e3:.2f}"]
        rows += [[f"{name}, after {n_before:,} rounds", *cells]]
    write_table("live", rows)


def kernels(folder):
    import jax
    from neural_tangents import stax
    from skntk import NeuralTangentKernel

    jax.config.update("jax_enable_x64", True)
    kernel_fn = stax.serial(*[stax.Dense(1), stax.Relu()] * 2, stax.Dense(1))[2]
    jitted = jax.jit(lambda X, Y: kernel_fn(X, Y, "ntk"))
    tasks = {
        "scikit-ntk": NeuralTangentKernel(depth=2),
        "neural-tangents": lambda X, Y: jitted(X, Y).block_until_ready(),
        "NTK()": NTK(),
    }
    rows = [["Seconds for 4,000 x 4,000", *tasks]]
    for d in (784, 16):
        X, Y = np.random.default_rng(0).standard_normal((2, 4000, d))
        times = best_times({k: functools.partial(f, X, Y) for k, f in tasks.items()}, 4)
        rows += [[f"d = {d}", *map("{:.3f}".format, times.values())]]
    write_table("kernels", rows)
    report(
        "Times as fast as neural-tangents at d = 16",
        times["neural-tangents"] / times["NTK()"],
        at_least=6,
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (live, kernels, clean, noisy)}
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = options.parse_args()
    for name in arguments.only:
        parts[name](arguments.data)
