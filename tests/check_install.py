"""Install the last commit as users do, and run the README's code outside the clone."""

import subprocess
import tempfile
import venv
from pathlib import Path

from pages import ROOT, code_of

AFTER_THE_README = """
import importlib.resources, sys
import sknbandit

assert sknbandit.__file__.startswith(sys.prefix), sknbandit.__file__
assert (importlib.resources.files(sknbandit) / "py.typed").is_file()
assert 0.05 * (sent.action == 'sms').sum() <= 10
assert '<svg' in report.to_html()
assert model.score(flats[400:], rent[400:]) > 0.9
from sklearn.datasets import make_friedman1
many, targets = make_friedman1(100_000, noise=1.0, random_state=0)
assert NTKRegressor().fit(many, targets).score(many[:1000], targets[:1000]) > 0.95
X, rewards = many[:10], targets[:10]
network = sknbandit.NNUCB(random_state=0)
a = network.select(X[:10])
network.partial_fit(X[[a]], rewards[[a]])
assert network.n_iter_ > 0
"""


def new_environment(folder, requirement):
    """Return the command that runs its Python."""
    venv.create(folder, with_pip=True)
    python = [folder / "bin" / "python", "-I"]
    pins = ROOT / "constraints.txt"
    run(*python, "-m", "pip", "install", "-q", "-c", pins, requirement, cwd=folder)
    return python


def run(*command, cwd):
    subprocess.run(command, cwd=cwd, check=True)


def main():
    program = code_of(ROOT / "README.md") + AFTER_THE_README
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        run("git", "clone", "-q", ROOT, "clone", cwd=folder)
        builder = new_environment(folder / "builder", "build")
        # Without flags, this builds the sdist, and then the wheel from the sdist.
        run(*builder, "-m", "build", "-q", "-o", "dist", "clone", cwd=folder)
        (wheel,) = folder.glob("dist/*.whl")
        for kind, source in [
            ("wheel", wheel.as_uri()),
            # An older pip refuses a named git URL that has no host.
            ("git", "git+" + ROOT.as_uri().replace("file://", "file://localhost")),
        ]:
            python = new_environment(folder / kind, f"sknbandit[tables] @ {source}")
            run(*python, "-W", "error", "-c", program, cwd=folder / kind)
            command = folder / kind / "bin" / "sknbandit"
            run(
                command,
                "report",
                "spring",
                "--url",
                "sqlite:///experiments.db",
                cwd=folder / kind,
            )
            print(f"The README's code and an NN-UCB round ran: installed from {kind}.")


if __name__ == "__main__":
    main()
