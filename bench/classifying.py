"""Trains a classifier and an embedding model on banking77, and serves both, beside the peers.

snug has its default settings, and its times are those of the whole command. Exits with 1 if a target is missed.
"""

import argparse
import csv
import gzip
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from common import KEPT_MEMORY, PINNED, SNUG, THREADS, Ratio, finish
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

Row = tuple[str, str, str, bool]

MODEL = "sentence-transformers/all-MiniLM-L12-v2"
TIMED_RECORDS = 2560
PAIRS = 3200
MIB = 2**20


@dataclass(frozen=True)
class Setting:
    model: str
    corpus: Path
    train: list[dict[str, str]]
    test: list[dict[str, str]]
    scratch: Path
    rounds: int

    def write(self, name: str, records: Iterable[dict[str, str]]) -> Path:
        (self.scratch / name).write_text("".join(json.dumps(record) + "\n" for record in records))
        return self.scratch / name

    def test_lines(self) -> Path:
        (self.scratch / "lines.txt").write_text("".join(" ".join(row["text"].split()) + "\n" for row in self.test))
        return self.scratch / "lines.txt"


@dataclass(frozen=True)
class Finished:
    events: list[Any]
    seconds: float
    peak_bytes: int


def snug(*arguments: object, lines: Path = Path(os.devnull)) -> Finished:
    """GNU time reports the peak, since a child of this process would start with this process's own."""
    command = [str(word) for word in ("/usr/bin/time", "-f", "%M", SNUG, *arguments, "--threads", THREADS, "--json")]
    start = time.perf_counter()
    with lines.open() as file:
        done = subprocess.run(command, stdin=file, check=True, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    return Finished(list(map(json.loads, done.stdout.splitlines())), seconds, 1024 * int(done.stderr.split()[-1]))


def peer(job: str, *arguments: object) -> float:
    command = [sys.executable, Path(__file__).with_name("classifying_peers.py"), job, *arguments]
    pinning = {} if job == "serve" else PINNED  # Pinned by OpenMP, ONNX Runtime's threads would share one core.
    environment = os.environ | pinning | KEPT_MEMORY
    return float(subprocess.check_output(list(map(str, command)), env=environment, text=True).split()[-1])


def compare(case: str, name: str, rounds: list[tuple[float, float]], min_ratio: float) -> Row:
    """Each round has snug's seconds and then the peer's."""
    note = ", ".join(f"{ours:.1f} s against {theirs:.1f} s" for ours, theirs in rounds)
    return Ratio(case, name, median(theirs / ours for ours, theirs in rounds), min_ratio, note).row()


def accuracy(setting: Setting) -> list[Row]:
    data = ["--data", setting.corpus / "train.csv.gz", "--label-field", "category"]
    run = snug("train", "--model", setting.model, *data, "--out", setting.scratch / "default")
    test = ["--data", setting.corpus / "test.csv", "--label-field", "category"]
    scores = snug("eval", "--model", setting.scratch / "default" / "model", *test).events[-1]
    figure = f"{scores['accuracy']:.2%}, macro F1 {scores['macro_f1']:.4f}, after {run.seconds:.0f} s"
    return [("Accuracy on the test set", figure, "92.5%", scores["accuracy"] >= 0.925)]


def train_one_epoch(setting: Setting, data: Path, out: Path, *options: object) -> Finished:
    length = ["--epochs", 1, "--valid-share", 0]
    return snug("train", "--model", setting.model, "--data", data, *length, "--out", out, *options)


def speed(setting: Setting) -> list[Row]:
    data = setting.write("sample.jsonl", setting.train[:TIMED_RECORDS])
    rounds = [
        (
            train_one_epoch(setting, data, setting.scratch / f"timed-{i}", "--label-field", "category").seconds,
            peer("train_classifier", setting.model, data, setting.scratch / "peer"),
        )
        for i in range(setting.rounds)
    ]
    return [compare("An epoch of classification", "Trainer", rounds, 2)]


def serving(setting: Setting) -> list[Row]:
    """The time that snug takes for no lines is that of loading, which is left out on both sides."""
    data, lines, rows = setting.write("few.jsonl", setting.train[:320]), setting.test_lines(), []
    train_one_epoch(setting, data, setting.scratch / "served", "--label-field", "category")
    for command, model in [("classify", setting.scratch / "served" / "model"), ("embed", Path(setting.model))]:
        peer("convert", command, model, setting.scratch)
        for precision in ["fp32", "int8"]:
            ours = [command, "--model", model, "--precision", precision]
            rounds = [
                (
                    snug(*ours, lines=lines).seconds - snug(*ours).seconds,
                    peer("serve", model, setting.scratch / f"{precision}.onnx", lines),
                )
                for _ in range(setting.rounds)
            ]
            rows.append(compare(f"snug {command} in {precision}", "ONNX Runtime", rounds, 1))
    return rows


def write_pairs(setting: Setting, count: int) -> Path:
    """Pairs each of the first `count` texts with another that has its label."""
    generator, texts = random.Random(1), dict[str, list[str]]()
    for row in setting.train:
        texts.setdefault(row["category"], []).append(row["text"])
    others = ([text for text in texts[row["category"]] if text != row["text"]] for row in setting.train[:count])
    pairs = zip(setting.train, map(generator.choice, others), strict=False)
    return setting.write("pairs.jsonl", ({"anchor": row["text"], "positive": other} for row, other in pairs))


def mean_average_precision(setting: Setting, model: object) -> float:
    """Each test text is a query for the other test texts, of which those with its label are relevant."""
    events = snug("embed", "--model", model, lines=setting.test_lines()).events
    vectors = np.array([event["embedding"] for event in events])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    labels = np.unique([row["category"] for row in setting.test], return_inverse=True)[1]
    relevant = labels[np.argsort(3 * np.eye(len(labels)) - vectors @ vectors.T)[:, :-1]] == labels[:, None]
    precisions = relevant.cumsum(axis=1) / np.arange(1, len(labels))
    return float(((precisions * relevant).sum(axis=1) / relevant.sum(axis=1)).mean())


def retrieval(setting: Setting) -> list[Row]:
    data, ours, theirs = write_pairs(setting, PAIRS), setting.scratch / "embedder", setting.scratch / "peer-embedder"
    seconds = train_one_epoch(setting, data, ours).seconds, peer("train_embedder", setting.model, data, theirs)
    before, tuned, expected = (
        mean_average_precision(setting, each) for each in [setting.model, ours / "model", theirs]
    )
    figure = f"{before:.4f} before, {tuned:.4f} after"
    return [
        ("Mean average precision", figure, f"sentence-transformers' {expected:.4f}", tuned >= expected),
        compare("An epoch of embedding", "sentence-transformers", [seconds], 1),
    ]


def large_batch(setting: Setting) -> list[Row]:
    """One step of plain SGD changes the weights by the gradient."""
    data, peaks, steps = write_pairs(setting, 1024), [], []
    step = ["--batch-examples", 1024, "--optimizer", "sgd", "--learning-rate", 1, "--dropout", 0, "--precision", "fp32"]
    before = load_file(Path(setting.model) / "model.safetensors")
    for name, options in [("cached", []), ("whole", ["--micro-batch-tokens", 40960])]:
        peaks.append(train_one_epoch(setting, data, setting.scratch / name, *step, *options).peak_bytes)
        after = load_file(setting.scratch / name / "model" / "model.safetensors")
        steps.append(np.concatenate([(after[key] - before[key]).ravel() for key in sorted(after)]))
    difference = np.linalg.norm(steps[0] - steps[1]) / np.linalg.norm(steps[1])
    memory = f"{peaks[0] // MIB:,} MiB against {peaks[1] // MIB:,} MiB in one piece"
    return [
        ("Peak memory for 1,024 pairs", memory, "a quarter", 4 * peaks[0] <= peaks[1]),
        ("Relative difference of the two gradients", f"{difference:.1e}", "1e-3", bool(difference < 1e-3)),
    ]


def many_rows(setting: Setting) -> list[Row]:
    data = setting.scratch / "many.csv"
    with data.open("w", newline="") as file:
        rows = (setting.train[i % len(setting.train)] for i in range(10_000_000))
        csv.writer(file).writerow(["text", "category"])
        csv.writer(file).writerows([f"{row['text']} {i}", row["category"]] for i, row in enumerate(rows))
    options = ["--data", data, "--label-field", "category", "--out", setting.scratch / "many"]
    run = snug("prepare", "--model", setting.model, *options)
    figure = f"{run.peak_bytes // MIB} MiB, {run.seconds:.0f} s"
    return [("Preparing ten million rows", figure, "256 MiB", run.peak_bytes <= 256 * MIB)]


def main() -> None:
    parts = {part.__name__: part for part in [accuracy, speed, serving, retrieval, large_batch, many_rows]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("banking77", type=Path, help="a folder with train.csv.gz and test.csv")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with gzip.open(arguments.banking77 / "train.csv.gz", "rt", newline="") as file:
        train = list(csv.DictReader(file))
    with (arguments.banking77 / "test.csv").open(newline="") as file:
        test = list(csv.DictReader(file))
    random.Random(1).shuffle(train)
    model = snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"])
    with tempfile.TemporaryDirectory() as scratch:
        setting = Setting(model, arguments.banking77, train, test, Path(scratch), arguments.rounds)
        finish([row for name in arguments.parts for row in parts[name](setting)])


if __name__ == "__main__":
    main()
