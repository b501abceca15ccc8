"""Times a model of OPUS-MT's shape: its tuning beside transformers, and its beam search in int8 beside CTranslate2.

The weights are random, so every translation is run to the same length. Exits with 1 if a target is missed.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import ctranslate2
import multi30k
import torch
from common import KEPT_MEMORY, ROOT, SNUG, THREADS, Ratio, finish
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, DataCollatorForSeq2Seq
from translation import seconds
from updates import Trainer

PAIRS_PER_UPDATE = 16
UPDATE_ROUNDS = 15
SEARCH_ROUNDS = 3
SOURCES = 192
TRANSLATION_TOKENS = 16


def tune_in_transformers(folder: Path, corpus: Path) -> None:
    """Seq2SeqTrainer's work with its fused AdamW, without label smoothing, which would only slow it."""
    torch.set_num_threads(THREADS)
    model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(folder).train(), AutoTokenizer.from_pretrained(folder)
    collate = DataCollatorForSeq2Seq(tokenizer, model)
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=1e-5, fused=True)
    pairs = list(zip(*multi30k.pairs(corpus, "train"), strict=True))
    while True:
        chosen = random.sample(pairs, PAIRS_PER_UPDATE)
        batch = collate([tokenizer(source, text_target=target) for source, target in chosen])
        model(**batch, use_cache=False).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        print(json.dumps({"step": 1, "tokens": int((batch["labels"] >= 0).sum())}), flush=True)


def compare_tuning(model: Path, corpus: Path, data: list[str], scratch: Path) -> list[Ratio]:
    tuning = [str(SNUG), "train", f"--model={model}", *data, "--save-every=0", "--steps=1000", "--json"]
    with ExitStack() as stack:
        ours = {
            kind: Trainer([*tuning, f"--precision={kind}", f"--out={scratch / kind}"], {}, stack)
            for kind in ["auto", "int8"]
        }
        # Not pinned: CTranslate2's OpenMP would pin the main thread first, and leave PyTorch's threads one core.
        peer = Trainer([sys.executable, __file__, str(corpus), f"--peer={model}"], KEPT_MEMORY, stack)
        rounds = [[side.take_turn() for side in [*ours.values(), peer]] for _ in range(UPDATE_ROUNDS)]
    return [
        Ratio(
            f"tuning, --precision {kind}",
            "transformers",
            median(each[i] / each[-1] for each in rounds),
            1.5,
            f"{median(each[i] for each in rounds):.0f} target tokens/s",
        )
        for i, kind in enumerate(ours)
    ]


def compare_search(model: Path, corpus: Path, scratch: Path) -> Ratio:
    subprocess.run([SNUG, "export", f"--model={model}", "--quantize=int8", f"--out={scratch / 'ct2'}"], check=True)
    peer, tokenizer = (
        ctranslate2.Translator(str(scratch / "ct2"), intra_threads=THREADS),
        AutoTokenizer.from_pretrained(model),
    )
    sources = multi30k.pairs(corpus, multi30k.TEST_SET)[0][:SOURCES]
    batch = [tokenizer.convert_ids_to_tokens(ids) for ids in tokenizer(sources)["input_ids"]]
    lengths = {"min_decoding_length": TRANSLATION_TOKENS, "max_decoding_length": TRANSLATION_TOKENS}
    options = ["--beam=4", "--precision=int8", f"--max-tokens={TRANSLATION_TOKENS}"]
    rounds = [
        (
            seconds(lambda: multi30k.translate(model, sources, *options)),
            seconds(lambda: peer.translate_batch(batch, beam_size=4, max_batch_size=64, **lengths)),
        )
        for _ in range(SEARCH_ROUNDS)
    ]
    note = f"{SOURCES / median(ours for ours, _ in rounds):.0f} lines/s, with loading"
    return Ratio(
        "a beam of 4 in int8", "CTranslate2 in int8", median(theirs / ours for ours, theirs in rounds), 1, note
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    multi30k.add_argument(parser)
    parser.add_argument("--peer", type=Path, help="be the process that tunes this model in transformers")
    arguments = parser.parse_args()
    corpus = arguments.corpus
    if arguments.peer:
        tune_in_transformers(arguments.peer, corpus)
    data = [
        f"--source={corpus}/train.fr.gz",
        f"--target={corpus}/train.en.gz",
        "--valid-share=0",
        f"--threads={THREADS}",
    ]
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        scratch, model = Path(folder), Path(folder) / "new" / "model"
        subprocess.run(
            [SNUG, "train", "--arch=opus-mt", "--vocab-size=58101", *data, "--steps=0", f"--out={model.parent}"],
            check=True,
        )
        ratios = [*compare_tuning(model, corpus, data, scratch), compare_search(model, corpus, scratch)]
    finish([ratio.row() for ratio in ratios])


if __name__ == "__main__":
    main()
