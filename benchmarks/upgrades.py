"""How often `compare` stops a broken upgrade and passes a healthy one, on real models from 2.46 to 2.51.

Each model is judged by itself, so each is one trial.
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from measuring import answers_by_model
from real_models import PACKAGES, write_model

HEALTHY = ["same", "other_runtime", "fp16", "cache"]
BROKEN = ["nan", "scaled", "swapped_rows", "mixed_sequences", "slower", "leak"]
MODELS = ["minilm", "resnet", "ensemble"]


def trial(kinds: list[str], changes: list[str]) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        names = [write_model(folder / "models", kind, change) for kind in kinds for change in changes]
        (folder / "requirements.txt").write_text(PACKAGES)
        (folder / "tritoncheck.toml").write_text('[server]\npackages = "requirements.txt"')
        return answers_by_model(folder, names, "--model-repository=models")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--changes", nargs="+", choices=HEALTHY + BROKEN, default=HEALTHY + BROKEN)
    arguments = parser.parse_args()
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    for kind in arguments.models * arguments.rounds:
        for name, answer in trial([kind], arguments.changes).items():
            tallies[name.partition("_")[2]][answer] += 1
    for change, tally in tallies.items():
        print(f"{change:<17}{'healthy' if change in HEALTHY else 'broken':<9}{dict(tally)}")


if __name__ == "__main__":
    main()
