"""Prepares a translation memory of 2 GB within 256 MiB. Exits with 1 if it takes more."""

import argparse
import itertools
import json
import subprocess
import tempfile
from pathlib import Path

import multi30k
from adapting import captions, write_tmx
from common import ROOT, SNUG, THREADS, finish

UNITS = 8_400_000
BUDGET_MIB = 256


def main(corpus: Path, scratch: Path) -> None:
    pairs = zip(range(UNITS), itertools.cycle(captions(corpus, "train")))
    memory = write_tmx(scratch / "memory.tmx", ((f"{n}. {source}", f"{n}. {target}") for n, (source, target) in pairs))
    options = [f"--data={memory}", f"--memory={BUDGET_MIB}M", f"--threads={THREADS}", f"--out={scratch / 'run'}"]
    command = ["/usr/bin/time", "-f", "%e %M", str(SNUG), "prepare", "--arch=transformer-tiny", *options, "--json"]
    result = subprocess.run(command, check=True, capture_output=True, text=True)
    seconds, kibibytes = map(float, result.stderr.split()[-2:])
    summary = json.loads(result.stdout)
    value = f"{memory.stat().st_size / 1e9:.2f} GB in {seconds:.0f} s and {kibibytes / 1024:.0f} MiB"
    is_whole = summary["documents"] + summary["dropped"] == UNITS
    finish([(f"{UNITS:,} units", value, f"{BUDGET_MIB} MiB", is_whole and kibibytes <= 1024 * BUDGET_MIB)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    multi30k.add_argument(parser)
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        main(parser.parse_args().corpus, Path(folder))
