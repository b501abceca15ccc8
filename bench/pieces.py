"""Alternates snug with sentencepiece on 100,000 lines in ten scripts, and compares their ids.

The lines are the translated messages of Debian's packages. snug's time is its whole command less that of the same
command on one line, since sentencepiece's loading is not timed either. Exits with 1 if a target is missed.
"""

import gettext
import io
import json
import random
import subprocess
import tempfile
from pathlib import Path
from statistics import median

import sentencepiece
from common import ROOT, SNUG, finish
from huggingface_hub import hf_hub_download
from tokenizing import describe, seconds_of

SCRIPTS = ["de", "ru", "el", "ar", "he", "hi", "ta", "th", "ko", "zh_CN"]
LINES_PER_SCRIPT = 10_000
ROUNDS = 7
MIN_RATIO = 2


def lines_of(language: str) -> list[str]:
    """A script with too few messages gets further lines by joining two of them."""
    messages: set[str] = set()
    for path in sorted(Path("/usr/share/locale", language, "LC_MESSAGES").glob("*.mo")):
        try:
            catalogue = vars(gettext.GNUTranslations(io.BytesIO(path.read_bytes())))["_catalog"]
        except (ValueError, IndexError):  # Python cannot read the headers of a few.
            continue
        messages |= {line for key, text in catalogue.items() if key for line in text.splitlines() if line.strip()}
    generator = random.Random(language)
    plain = sorted(line for line in messages if "<s>" not in line and "</s>" not in line)
    lines = generator.sample(plain, min(len(plain), LINES_PER_SCRIPT))
    return lines + [" ".join(generator.sample(lines, 2)) for _ in range(LINES_PER_SCRIPT - len(lines))]


def compare(name: str, model: Path, lines: list[str]) -> tuple[str, str, str, bool]:
    files = [model.with_suffix(f".{len(part)}.jsonl") for part in (lines, lines[:1])]
    for file, part in zip(files, (lines, lines[:1]), strict=True):
        file.write_text("".join(json.dumps({"text": line}, ensure_ascii=False) + "\n" for line in part))
    whole, one = ([str(SNUG), "tokenize", f"--tokenizer={model}", f"--data={file}", "--threads=1"] for file in files)
    peer = sentencepiece.SentencePieceProcessor(model_file=str(model))
    ours = map(json.loads, subprocess.check_output(whole).splitlines())
    differing = sum(a != b for a, b in zip(ours, peer.encode(lines), strict=True))

    def seconds(command: list[str]) -> float:
        return seconds_of(lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True))

    rounds = [
        (seconds(whole), seconds(one), seconds_of(lambda: peer.encode(lines, num_threads=1))) for _ in range(ROUNDS)
    ]
    loading = median(start for _, start, _ in rounds)
    ratios = [theirs / (total - loading) for total, _, theirs in rounds]
    value = f"{differing} lines differ; {describe(ratios)}; loading takes {loading:.2f} s"
    return name, value, f"0; {MIN_RATIO}x", differing == 0 and median(ratios) >= MIN_RATIO


def main(scratch: Path) -> None:
    lines = [line for language in SCRIPTS for line in lines_of(language)]
    models = {"unigram, 250,000 pieces (mBART's)": scratch / "published.model"}
    published = hf_hub_download("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model")
    (scratch / "published.model").write_bytes(Path(published).read_bytes())
    for kind in ["unigram", "bpe"]:
        models[f"{kind}, 32,000 pieces"] = scratch / f"{kind}.model"
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines[::2]),
            model_prefix=scratch / kind,
            model_type=kind,
            vocab_size=32000,
            minloglevel=2,
        )
    finish([compare(name, model, lines) for name, model in models.items()])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        main(Path(folder))
