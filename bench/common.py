"""What the benchmarks share: the program, real text from the distribution, and the table of results."""

import gzip
import json
import os
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SNUG = ROOT / "build" / "snug"
os.environ |= {"CUDA_VISIBLE_DEVICES": "", "OCL_ICD_VENDORS": "absent.icd"}  # These benchmarks are of the CPU.
THREADS = min(2, len(os.sched_getaffinity(0)))
PINNED = {"OMP_PROC_BIND": "true", "OMP_PLACES": "cores"}
# Huge pages, and memory that is kept between updates, spare PyTorch most of its page faults.
KEPT_MEMORY = {
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=68719476736"
}
RESULTS = ROOT / "build" / "ratios"


@dataclass(frozen=True)
class Ratio:
    """How many times as fast as a peer snug is. chart.py draws these."""

    key: str
    case: str
    peer: str
    value: float
    least: float
    aim: float | None
    note: str


def record(ratios: list[Ratio], others: list[tuple[str, str, str, bool]] | None = None) -> None:
    """Keeps the ratios for the chart, and finishes with them and any other rows."""
    RESULTS.mkdir(exist_ok=True)
    for ratio in ratios:
        (RESULTS / f"{ratio.key}.json").write_text(json.dumps(asdict(ratio)))
    rows = [
        (f"{r.case}, against {r.peer}", f"{r.value:.2f}: {r.note}", f"{r.least:.3g}", r.value >= r.least)
        for r in ratios
    ]
    finish(rows + (others or []))


def write_bible(path: Path) -> Path:
    subprocess.run([ROOT / "scripts" / "text.sh", path], check=True)
    return path


def english(scratch: Path) -> str:
    """44 MB that does not repeat: the King James Bible, and Webster's dictionary of 1913."""
    dictionary = gzip.decompress(Path("/usr/share/dictd/gcide.dict.dz").read_bytes()).decode("latin-1")
    return write_bible(scratch / "bible.txt").read_text() + dictionary


def finish(rows: list[tuple[str, str, str, bool]]) -> None:
    """Prints what was measured, its value, its target and whether it is met. Exits with 1 if any is not."""
    print("| measure | value | target |\n| --- | --- | --- |")
    for name, value, target, met in rows:
        print(f"| {name} | {value} | {target}{'' if met else ' MISSED'} |")
    sys.exit(0 if all(row[-1] for row in rows) else 1)
