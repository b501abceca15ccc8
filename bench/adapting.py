"""Adapts a model from Europarl to Multi30k through a TMX file, and cleans a noisy Multi30k.

All runs have snug's defaults, but for their length, which is a number of updates so that the data does not change it.
Exits with 1 if a target is missed.
"""

import argparse
import gzip
import json
import random
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from statistics import mean
from typing import Any
from xml.sax.saxutils import escape

import multi30k
from common import ROOT, SNUG, THREADS, finish

Pair = tuple[str, str]
Row = tuple[str, str, str, bool]

SHAPE = [
    "--arch",
    "transformer-tiny",
    "--layers",
    2,
    "--width",
    128,
    "--heads",
    4,
    "--vocab-size",
    4000,
    "--context",
    128,
]
HELD_OUT = 1000
MEMORY_PAIRS = 3000
NOISE_SHARE = 0.2
FLAWS = ["repeats", "copies", "lengths"]


def snug(*arguments: object) -> Any:
    command = [str(word) for word in (SNUG, *arguments, "--threads", THREADS, "--json")]
    return json.loads(subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()[-1])


def write_pairs(path: Path, pairs: Iterable[Pair]) -> Path:
    path.write_text("".join(json.dumps({"source": source, "target": target}) + "\n" for source, target in pairs))
    return path


def write_tmx(path: Path, pairs: Iterable[Pair]) -> Path:
    with path.open("w") as file:
        file.write('<?xml version="1.0" encoding="UTF-8"?>\n<tmx version="1.4"><header srclang="fr-FR"/><body>\n')
        for pair in pairs:
            sides = zip(["fr-FR", "en-GB"], map(escape, pair), strict=True)
            file.write(
                f"<tu>{''.join(f'<tuv xml:lang={code!r}><seg>{text}</seg></tuv>' for code, text in sides)}</tu>\n"
            )
        file.write("</body></tmx>\n")
    return path


def captions(corpus: Path, part: str) -> list[Pair]:
    return list(zip(*multi30k.pairs(corpus, part), strict=True))


def bleu(run: Path, test: Path) -> float:
    return float(snug("eval", "--model", run / "model", "--data", test)["bleu"])


def adapt(corpus: Path, europarl: Path, scratch: Path) -> list[Row]:
    sides = (
        gzip.decompress(next(europarl.glob(f"*.{side}.gz")).read_bytes()).decode().split("\n") for side in ["fr", "en"]
    )
    debates = [pair for pair in dict.fromkeys(zip(*sides, strict=True)) if all(map(str.strip, pair))]
    random.Random(1).shuffle(debates)
    general = write_pairs(scratch / "europarl.jsonl", debates[HELD_OUT:])
    tests = [write_pairs(scratch / "captions.jsonl", captions(corpus, multi30k.TEST_SET))]
    tests.append(write_pairs(scratch / "debates.jsonl", debates[:HELD_OUT]))
    memory = write_tmx(scratch / "memory.tmx", captions(corpus, "train")[:MEMORY_PAIRS])
    snug("train", *SHAPE, "--data", general, "--steps", 2000, "--valid-share", 0, "--out", scratch / "base")
    tuning = ["train", "--model", scratch / "base" / "model", "--epochs", 3, "--valid-share", 0]
    snug(*tuning, "--data", memory, "--out", scratch / "alone")
    mix = [f"--corpora={{data: {path}, weight: 1}}" for path in (memory, general)]
    snug(*tuning, *mix, "--out", scratch / "mixed")
    base, alone, mixed = ([bleu(scratch / run, test) for test in tests] for run in ["base", "alone", "mixed"])
    figures = [f"{base[i]:.1f} before, {alone[i]:.1f} adapted, {mixed[i]:.1f} with the mix" for i in range(2)]
    return [
        ("BLEU on Multi30k", figures[0], "a gain", min(alone[0], mixed[0]) > base[0]),
        ("BLEU on Europarl", figures[1], "less loss with the mix", mixed[1] > alone[1]),
    ]


def make_noise(pairs: list[Pair], flaw: str, count: int) -> list[Pair]:
    """Repeats are of a few pairs, as of boilerplate. A wrong length is a target that is cut short, or runs on."""
    generator = random.Random(flaw)
    chosen = generator.sample(pairs, count)
    if flaw == "repeats":
        return generator.choices(chosen[: count // 20], k=count)
    if flaw == "copies":
        return [(source, source) for source, _ in chosen]
    cut = [(source, " ".join(target.split()[: len(target.split()) // 3 + 1])) for source, target in chosen[::2]]
    return cut + [(source, f"{target} {generator.choice(pairs)[1]}") for source, target in chosen[1::2]]


def clean(corpus: Path, scratch: Path, seeds: int) -> list[Row]:
    pairs = captions(corpus, "train")
    test = write_pairs(scratch / "test.jsonl", captions(corpus, multi30k.TEST_SET))
    noise = [pair for flaw in FLAWS for pair in make_noise(pairs, flaw, int(NOISE_SHARE * len(pairs) / len(FLAWS)))]
    files = {
        "clean": write_pairs(scratch / "clean.jsonl", pairs),
        "noisy": write_pairs(scratch / "noisy.jsonl", pairs + noise),
    }

    def score(data: str, dropped: str) -> float:
        runs = [scratch / f"{data}-{dropped}-{seed}" for seed in range(seeds)]
        for seed, run in enumerate(runs):
            length = ["--steps", 1000, "--valid-share", 0, "--seed", seed]
            snug("train", *SHAPE, "--data", files[data], "--clean", dropped, *length, "--out", run)
        scores = [bleu(run, test) for run in runs]
        print(data, dropped, *(f"{each:.2f}" for each in scores), flush=True)
        return mean(scores)

    best, worst = score("clean", "none"), score("noisy", "none")
    alone = {flaw: score("noisy", flaw) for flaw in FLAWS}
    cleaned = score("noisy", "auto")
    recovered = (cleaned - worst) / (best - worst)
    figures = f"{best:.1f} without noise, {worst:.1f} with it, {cleaned:.1f} cleaned: {recovered:.0%} recovered"
    return [
        ("BLEU with 20% of noise", figures, "50%", recovered >= 0.5),
        *((f"dropping only {flaw}", f"{value - worst:+.1f}", "", True) for flaw, value in alone.items()),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    multi30k.add_argument(parser)
    parser.add_argument(
        "--europarl",
        type=Path,
        default=ROOT.parent / "shared" / "data" / "europarl-sample",
        help="a folder with *.fr.gz and *.en.gz",
    )
    parser.add_argument("--seeds", type=int, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        finish(
            [
                *adapt(arguments.corpus, arguments.europarl, Path(folder)),
                *clean(arguments.corpus, Path(folder), arguments.seeds),
            ]
        )


if __name__ == "__main__":
    main()
