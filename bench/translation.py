"""Trains transformer-tiny on Multi30k with default settings, and translates its test set beside CTranslate2."""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import ctranslate2
import multi30k
from common import ROOT, SNUG, THREADS, Ratio, finish
from multi30k import LONGEST_TRANSLATION, translate
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

MAX_MINUTES = 15
MIN_BLEU = 50
ROUNDS = 5
EXPORTS = {"fp32": "--precision=fp32", "int8": "--quantize=int8"}


def train(corpus: Path, run: Path) -> float:
    """Trains the model, and returns the minutes that training took."""
    validation = [f"--valid-source={corpus}/val.fr.gz", f"--valid-target={corpus}/val.en.gz"]
    return seconds(lambda: subprocess.run(multi30k.train_command(corpus, run, *validation), check=True)) / 60


class Peers:
    def __init__(self, model: Path, converted: Path) -> None:
        self.model = AutoModelForSeq2SeqLM.from_pretrained(model).eval()
        self.model.generation_config.max_length = LONGEST_TRANSLATION + 1
        self.tokenizer = AutoTokenizer.from_pretrained(model)
        self.translators = {}
        for kind, option in EXPORTS.items():
            subprocess.run(
                [SNUG, "export", f"--model={model}", "--format=ct2", option, f"--out={converted / kind}"], check=True
            )
            self.translators[kind] = ctranslate2.Translator(str(converted / kind), intra_threads=THREADS)

    def by_transformers(self, sources: list[str]) -> list[str]:
        inputs = self.tokenizer(sources, return_tensors="pt", padding=True)
        return list(self.tokenizer.batch_decode(self.model.generate(**inputs), skip_special_tokens=True))

    def by_ctranslate2(self, sources: list[str], beam: int, kind: str = "fp32", patience: int = 1) -> list[str]:
        batch = [self.tokenizer.convert_ids_to_tokens(ids) for ids in self.tokenizer(sources)["input_ids"]]
        results = self.translators[kind].translate_batch(
            batch, beam_size=beam, patience=patience, max_batch_size=64, max_decoding_length=LONGEST_TRANSLATION
        )
        return [self.tokenizer.convert_tokens_to_string(result.hypotheses[0]) for result in results]


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare_speed(model: Path, peers: Peers, sources: list[str], kind: str) -> Ratio:
    rounds = [
        (
            seconds(lambda: translate(model, sources, f"--precision={kind}")),
            seconds(lambda: peers.by_ctranslate2(sources, 4, kind)),
        )
        for _ in range(ROUNDS)
    ]
    note = f"{len(sources) / median(ours for ours, _ in rounds):.0f} lines/s"
    return Ratio(f"a beam of 4 in {kind}", "CTranslate2", median(theirs / ours for ours, theirs in rounds), 1, note)


def measure(corpus: Path, model: Path, scratch: Path) -> list[tuple[str, str, str, bool]]:
    sources, references = multi30k.pairs(corpus, multi30k.TEST_SET)
    peers = Peers(model, scratch / "converted")
    searched, greedy = translate(model, sources), multi30k.translate_greedily(model, sources)
    bleu = multi30k.bleu(searched, references)
    narrow = [translate(model, sources, "--precision=int8"), peers.by_ctranslate2(sources, 4, "int8")]
    by_transformers = [
        line for at in range(0, len(sources), 100) for line in peers.by_transformers(sources[at : at + 100])
    ]
    others = {"transformers": by_transformers, "CTranslate2": peers.by_ctranslate2(sources, 1)}
    return [
        *(compare_speed(model, peers, sources, kind).row() for kind in EXPORTS),
        ("sacreBLEU on the test set", f"{bleu:.2f}", f"{MIN_BLEU}", bleu >= MIN_BLEU),
        ("the same, greedy", f"{multi30k.bleu(greedy, references):.2f}", "", True),
        (
            "the same in int8, and in CTranslate2",
            ", ".join(f"{multi30k.bleu(lines, references):.2f}" for lines in narrow),
            "",
            True,
        ),
        *(
            (f"greedy lines that differ in {name}", str(sum(map(str.__ne__, greedy, lines))), "0", greedy == lines)
            for name, lines in others.items()
        ),
        (
            "the same with a beam, in CTranslate2 with a patience of 1 and 2",
            ", ".join(
                str(sum(map(str.__ne__, searched, peers.by_ctranslate2(sources, 4, patience=n)))) for n in (1, 2)
            ),
            "",
            True,
        ),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    multi30k.add_argument(parser)
    parser.add_argument("--model", type=Path, help="a model that has been trained on the corpus already")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as scratch:
        rows = []
        if not arguments.model:
            minutes = train(arguments.corpus, Path(scratch) / "run")
            rows.append(("minutes to train", f"{minutes:.1f}", f"{MAX_MINUTES}", minutes <= MAX_MINUTES))
        rows += measure(arguments.corpus, arguments.model or Path(scratch) / "run" / "model", Path(scratch))
    finish(rows)


if __name__ == "__main__":
    main()
