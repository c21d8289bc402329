"""NTKUCB at its defaults against other libraries, each tuned for each data set.

Run it with `make peers`, which installs them. It rewrites its tables in
doc/benchmarks.md. Finished runs of the peers are kept in benchmarks/.cache, so an
interrupted command goes on from there.
"""

import functools
import itertools
from pathlib import Path

import joblib
import numpy as np
from common import Fixed, best_times, main, report, rounds
from joblib import Memory, Parallel, delayed
from peer_players import Calvera, ContextualBandits, MABWiser, Ours, VowpalWabbit, play
from sklearn.gaussian_process.kernels import RBF
from tqdm import tqdm

from sknbandit import NTK, NTKUCB, KernelUCB, simulate
from sknbandit.environments import Rounds

HERE, SEEDS = Path(__file__).parent, (0, 1, 2)
SETS = "mnist", "shuttle", "mushroom", "magic", "adult", "covertype", "pendigits"
OURS = "NTKUCB()"
PEERS = {"Vowpal Wabbit": VowpalWabbit, "LinUCB": ContextualBandits, "calvera": Calvera}


def grids(name, noisy):
    square = "--squarecb --gamma_scale"
    reg = "--regcbopt --cb_min_cost -1 --cb_max_cost 0"
    vowpal = ["--epsilon 0.02", "--epsilon 0.1", reg]
    vowpal += [f"{reg} --mellowness 0.01 -l {rate}" for rate in (2, 8)]
    ends = 10, 100, 1000, "10 -l 2", "100 -l 2", "10 -l 8"
    vowpal += [f"{square} {end}" for end in ends]
    if name in ("shuttle", "magic", "pendigits"):
        ends = 10, 1000, "10 -l 2", "10 -l 8", "3 -l 8"
        vowpal += [f"{square} {end} --cubic cca" for end in ends]
    linear = [(alpha, 1.0) for alpha in (0.1, 0.25, 0.5, 1.0, 2.0)]  # with the ridge
    linear += [(alpha, 10.0) for alpha in (0.25, 0.5, 1.0)]
    found = {
        "Vowpal Wabbit": vowpal,
        "LinUCB": linear,
        "calvera": list(itertools.product((1e-4, 1e-2), (1e-4, 1e-2))),
    }
    if not noisy:  # the length scale over the rows' spread, sigma and beta
        pairs = (0.1, 0.25), (0.3, 0.25), (0.3, 1)
        found["RBF KernelUCB"] = [(s, *p) for s in (0.25, 0.5, 1, 2) for p in pairs]
    return found | {OURS: [None]}


def mistakes(folder, name, noisy, seed, player, setting):
    X, y = rounds(name, folder, 5000, seed)
    n_arms = max(y) + 1
    rewards = right = (y[:, None] == np.arange(n_arms)).astype(float)
    if noisy:
        luck = np.random.default_rng(1000 + seed).random((len(y), 1))
        rewards = (luck < np.where(right, 0.5, 0.1)).astype(float)
    if player in PEERS:
        if name == "mnist" and player != "calvera":
            X = X / np.linalg.norm(X, axis=1, keepdims=True)
        return np.sum(play(PEERS[player](int(n_arms), seed, setting), X, rewards) != y)
    policy = NTKUCB()
    if setting is not None:  # the textbook's: independent arms, no normalising
        scale, sigma, beta = setting
        kernel = RBF(scale * np.sqrt(X.var(axis=0).sum()))
        policy = KernelUCB(
            kernel, sigma=sigma, beta=beta, normalize_y=False, budget=None
        )
    env = Fixed(Rounds(X, right, rewards, arms=np.arange(n_arms)))
    return simulate(policy, env, len(y), random_state=seed).regret[-1]


def write_table(name, rows):
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    text = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    page, mark = HERE.parent / "doc" / "benchmarks.md", f"<!-- {name} -->\n"
    before, _, after = page.read_text(encoding="utf-8").split(mark)
    page.write_text(f"{before}{mark}\n{text}\n{mark}{after}", encoding="utf-8")
    print(text, flush=True)


def run_all(folder, noisy, cases):
    """Return the mistakes of each (name, seed, player, setting)."""
    # joblib watches the source of `mistakes`, but not what that calls.
    inputs = "peer_players.py", "common.py", "../setup.cfg", "../constraints.txt"
    key = joblib.hash([(HERE / name).read_bytes() for name in inputs])
    remembered = Memory(HERE / ".cache" / key, verbose=0).cache(mistakes)
    finished = Parallel(-1, return_as="generator", batch_size=1)(
        delayed(remembered if player in PEERS else mistakes)(
            folder, name, noisy, seed, player, setting
        )
        for name, seed, player, setting in cases
    )
    return dict(zip(cases, tqdm(finished, total=len(cases)), strict=True))


def tuned(folder, noisy, player):
    """Return, for each set, the mistakes with each seed at the best setting."""
    seeds = SEEDS[:1] if player == "calvera" else SEEDS  # it takes minutes a run
    grid = {name: grids(name, noisy)[player] for name in SETS}
    cases = [(n, seed, player, s) for n in SETS for s in grid[n] for seed in seeds]
    counts = run_all(folder, noisy, cases)
    best = {
        n: min(grid[n], key=lambda s: sum(counts[n, k, player, s] for k in seeds))
        for n in SETS
    }
    cases = [(name, seed, player, best[name]) for name in SETS for seed in SEEDS]
    if missing := [case for case in cases if case not in counts]:
        counts |= run_all(folder, noisy, missing)
    runs = np.reshape([counts[case] for case in cases], (len(SETS), -1))
    print(player, best, runs.mean(axis=1).round(), flush=True)
    return runs


def regret(folder, noisy):
    players = list(grids("", noisy))
    runs = np.stack([tuned(folder, noisy, player) for player in players], axis=1)
    means, errors = runs.mean(axis=2), runs.std(axis=2, ddof=1) / np.sqrt(len(SEEDS))
    ratios = means[:, -1:] / means
    rows = [["Set", *players]]
    for name, *cells in zip(SETS, means, errors, strict=True):
        rows += [[name, *map("{:.0f} ± {:.0f}".format, *cells)]]
    for title, values in [
        ("geometric mean", np.exp(np.log(ratios).mean(axis=0))),
        ("at worst", ratios.max(axis=0)),
    ]:
        rows += [[f"Ours over theirs, {title}", *map("{:.2f}".format, values[:-1]), ""]]
    write_table("noisy" if noisy else "clean", rows)


def clean(folder):
    regret(folder, False)


def noisy(folder):
    regret(folder, True)


def live(folder):
    kinds = {
        "MABWiser": MABWiser,
        "contextualbandits": ContextualBandits,
        "NTKUCB()": Ours,
    }
    rows = [["Milliseconds a round", *kinds]]
    for name, n_before, target in (("mnist", 5000, 0.7), ("pendigits", 1000, 0.5)):
        X, y = rounds(name, folder, n_before + 500, 0)
        rewards, players = np.eye(10)[y], [kind(10, 0) for kind in kinds.values()]
        seconds = np.zeros(len(players))
        for player in players:
            play(player, X[:n_before], rewards[:n_before])
        for turn in np.arange(n_before, len(y)).reshape(5, -1):  # all meet one load
            for k, player in enumerate(players):
                task = functools.partial(play, player, X[turn], rewards[turn])
                seconds[k] += best_times({"": task}, repeats=1)[""]
        cells = map("{:.2f}".format, seconds / 500 * 1e3)
        rows += [[f"{name}, after {n_before:,} rounds", *cells]]
        report(
            f"{name}: over contextualbandits", seconds[2] / seconds[1], at_most=target
        )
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
    main(__doc__, live, kernels, clean, noisy)
