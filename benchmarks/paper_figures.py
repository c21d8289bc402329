"""Reproduce Figures 1 to 6 of Kassraie and Krause (2022) on MNIST.

Each experiment is saved when it ends, so an interrupted command goes on from there.
Delete the cache folder to start again.
"""

from itertools import product
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from common import parser
from joblib import Memory, Parallel, delayed
from paper_runs import VARIANCES, ambiguity, as_authors, convolution, imbalance, online
from tqdm import tqdm

from sknbandit import InformationGainDisplay, RegretDisplay
from sknbandit.theory import fit_power_law

HERE, DEPTHS, KINDS = Path(__file__).parent, (1, 2, 3), ("NN", "NTK")
SEEDS = range(5)
# The longest first, so that the cores finish together.
RUNS = {
    "ambiguity": (ambiguity,),
    "CNN-UCB": (convolution, True),
    **{("NN", depth): (online, "NN", depth, 10_000) for depth in DEPTHS},
    "imbalance": (imbalance,),
    "NN-UCB": (convolution, False),
    **{case: (as_authors, *case) for case in product(KINDS, DEPTHS, SEEDS)},
    **{("NTK", depth): (online, "NTK", depth, 5000) for depth in DEPTHS},
}


def our_exponent(values, t=None):
    return fit_power_law(values, t=t).exponent


def named(name, values, *t, fit=our_exponent):
    return f"{name}: $T^{{{fit(values, *t):.2f}}}$"


def their_exponent(values):
    """Fit as the authors do: the log of one more, over all rounds alike."""
    return np.polyfit(np.log(1 + np.arange(len(values))), np.log1p(values), 1)[0]


def their_run(results, kind, depth):
    """Return the mean over the seeds: a policy that hardly explores is erratic."""
    return {"regret": np.mean([results[kind, depth, s]["regret"] for s in SEEDS], 0)}


def our_run(results, kind, depth):
    return results[kind, depth]


def print_exponents(results):
    def cell(fit, curves):
        return ", ".join(f"{fit(curve):.2f}" for curve in curves)

    print("| Regret of | Played as | Their fit | Our fit |")
    for kind in KINDS[::-1]:
        for name, run in [("theirs", their_run), ("ours", our_run)]:
            curves = [run(results, kind, depth)["regret"][:5000] for depth in DEPTHS]
            cells = cell(their_exponent, curves), cell(our_exponent, curves)
            print(f"| {kind}-UCB | {name} | {' | '.join(cells)} |")
    for kind in KINDS:
        runs = [results[case] for case in product([kind], DEPTHS, SEEDS)]
        fits = [their_exponent(run["regret"]) for run in runs]
        print(
            f"Single runs of {kind}-UCB, as theirs: {min(fits):.2f} to {max(fits):.2f}"
        )
    for k, variance in enumerate(VARIANCES):
        curves = [results["NN", depth, 0]["gains"][k] for depth in DEPTHS]
        print(f"Gain at a variance of {variance:g}: {cell(their_exponent, curves)}")


def regrets(runs, ax=None, fit=our_exponent):
    curves = {name: run["regret"][:5000] for name, run in runs.items()}
    display = RegretDisplay({named(k, v, fit=fit): v for k, v in curves.items()})
    return display.plot(ax).figure_


def figure_1(results):
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    runs = {f"depth {depth}": results["NN", depth] for depth in DEPTHS}
    curves = {named(name, run["gain"]): run["gain"] for name, run in runs.items()}
    InformationGainDisplay(curves).plot(left)
    for name, run in runs.items():
        t = 250 * np.arange(1, len(run["exact_gain"]) + 1)
        right.plot(t, run["exact_gain"], label=named(name, run["exact_gain"], t))
    left.set_title("The diagonal of $G^TG$, as in Appendix A.1")
    right.set(title="The whole matrix, on the same rows", xlabel="Round")
    right.legend()
    return figure


def figure_2(results):
    figure, axes = plt.subplots(
        1, 2, figsize=(11, 4), sharey=True, layout="constrained"
    )
    sides = (
        ("The authors' method", their_run, their_exponent),
        ("Our settings and fit", our_run, our_exponent),
    )
    for ax, (title, run, fit) in zip(axes, sides, strict=True):
        pairs = product(KINDS[::-1], DEPTHS)
        regrets({f"{k}-UCB, depth {d}": run(results, k, d) for k, d in pairs}, ax, fit)
        ax.set_title(title)
    return figure


def figure_3(results):
    return regrets({name: results[name] for name in ("NN-UCB", "CNN-UCB")})


def figure_4(results):
    run = results["imbalance"]
    labels, truth = run["labels"], (np.arange(len(run["labels"])), run["labels"])
    right = run["bounds"].argmax(axis=1) == labels
    figure, axes = plt.subplots(2, 2, figsize=(9, 6), layout="constrained")
    for row, (key, name) in zip(axes, [("std", "Std"), ("bounds", "UCB")], strict=True):
        values = run[key][truth]
        for digit, ax in enumerate(row):
            for hit, color, label in [
                (True, "green", "right"),
                (False, "red", "wrong"),
            ]:
                shown = values[(labels == digit) & (right == hit)]
                bins = np.histogram_bin_edges(values, 40)
                ax.hist(
                    shown, bins, color=color, alpha=0.6, label=f"{label}: {len(shown)}"
                )
            title = ["Zeros, the rare class", "Ones"][digit]
            ax.set(title=title, xlabel=f"{name} of the true digit", yscale="symlog")
            ax.legend()
    return figure


def figure_5(results):
    run = results["ambiguity"]
    bounds, labels = run["bounds"][run["ambiguous"]], run["labels"][run["ambiguous"]]
    figure, axes = plt.subplots(2, 6, figsize=(10, 3.6), layout="constrained")
    for k, (above, below) in enumerate(axes.T):  # the first six, not a selection
        above.imshow(run["images"][k].reshape(28, 28), cmap="gray_r")
        above.set(title=f"Label {labels[k]}", xticks=[], yticks=[])
        top = np.argsort(-bounds[k])[:5]
        colors = np.where(top == labels[k], "green", "gray")
        below.bar(top.astype(str), bounds[k, top], color=colors)
        below.set_ylim(0, 1.2)
    axes[1, 0].set_ylabel("UCB")
    return figure


def figure_6(results):
    run = results["ambiguity"]
    gaps = np.diff(np.sort(run["bounds"])[:, -2:])[:, 0]
    figure, ax = plt.subplots(layout="constrained")
    for ambiguous, color, name in [
        (False, "green", "clear"),
        (True, "red", "ambiguous"),
    ]:
        shown = gaps[run["ambiguous"] == ambiguous]
        label = f"{len(shown):,} {name} digits, median {np.median(shown):.2f}"
        bins = np.histogram_bin_edges(gaps, 40)
        ax.hist(shown, bins, density=True, color=color, alpha=0.5, label=label)
        ax.axvline(np.median(shown), color=color, linestyle="--")
    ax.set(xlabel="Highest UCB less the second", ylabel="Density")
    ax.legend()
    return figure


def main():
    options = parser(__doc__)
    options.add_argument("--out", type=Path, default=HERE.parent / "doc" / "figures")
    options.add_argument("--cache", type=Path, default=HERE / ".cache")
    arguments = options.parse_args()
    memory = Memory(arguments.cache, verbose=0)
    finished = Parallel(-1, return_as="generator")(
        delayed(memory.cache(run))(arguments.data, *rest)
        for run, *rest in RUNS.values()
    )
    results = {
        key: {name: np.asarray(values) for name, values in result.items()}
        for key, result in zip(RUNS, tqdm(finished, total=len(RUNS)), strict=True)
    }
    print_exponents(results)
    arguments.out.mkdir(parents=True, exist_ok=True)
    for draw in (figure_1, figure_2, figure_3, figure_4, figure_5, figure_6):
        draw(results).savefig(arguments.out / f"{draw.__name__}.png", dpi=80)


if __name__ == "__main__":
    main()
