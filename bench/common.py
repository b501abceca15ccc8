"""What the benchmarks share: the program, real text from the distribution, and the table of results."""

import gzip
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SNUG = ROOT / "build" / "snug"
os.environ |= {"CUDA_VISIBLE_DEVICES": "", "OCL_ICD_VENDORS": "absent.icd"}  # Hide all GPUs from snug.
# Child processes inherit the count. Once OpenMP has pinned a peer's main thread, that thread sees a single core.
THREADS = int(os.environ.setdefault("SNUG_BENCH_THREADS", str(min(2, len(os.sched_getaffinity(0))))))
PINNED = {"OMP_PROC_BIND": "true", "OMP_PLACES": "cores"}
# With huge pages, and a malloc that never returns memory, PyTorch avoids most of its page faults.
KEPT_MEMORY = {
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=68719476736"
}
# SNUG_CPU_ISA=avx2 keeps snug to AVX2, and then the peers are kept to it too.
IS_AVX2_ONLY = os.environ.get("SNUG_CPU_ISA") == "avx2"
if IS_AVX2_ONLY:
    os.environ |= {"ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2", "ONEDNN_MAX_CPU_ISA": "AVX2"}


@dataclass(frozen=True)
class Ratio:
    """snug's speed divided by that of a peer, such as PyTorch."""

    case: str
    peer: str
    value: float
    min_ratio: float
    note: str

    def row(self) -> tuple[str, str, str, bool]:
        name, value = f"{self.case}, against {self.peer}", f"{self.value:.2f}: {self.note}"
        return name, value, f"{self.min_ratio:.3g}", self.value >= self.min_ratio


def write_bible(path: Path) -> Path:
    subprocess.run([ROOT / "scripts" / "text.sh", path], check=True)
    return path


def english(scratch: Path) -> str:
    """Returns 44 MB of English that does not repeat: the King James Bible, and Webster's dictionary of 1913."""
    dictionary = gzip.decompress(Path("/usr/share/dictd/gcide.dict.dz").read_bytes()).decode("latin-1")
    return write_bible(scratch / "bible.txt").read_text() + dictionary


def finish(rows: list[tuple[str, str, str, bool]]) -> None:
    """Prints each measurement with its value and its target. Exits with 1 if a target is missed."""
    print("| measure | value | target |\n| --- | --- | --- |")
    for name, value, target, met in rows:
        print(f"| {name} | {value} | {target}{'' if met else ' MISSED'} |")
    sys.exit(0 if all(row[-1] for row in rows) else 1)
