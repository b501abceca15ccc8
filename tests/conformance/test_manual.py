"""Checks the manual against the program: its commands run, and its links, flags and quoted messages exist.

The commands of each page run in order, on small substitutes for the files and models that they name. New models are
shrunk, runs are shortened, a GPU becomes the CPU, and two hosts become two MPI ranks on this machine.
"""

import json
import os
import re
import shutil
import subprocess
import textwrap

import encoders
import pytest
from chats import make_tokenizer
from conftest import ROOT, run, snug, write_lines
from models import make_model
from transformers import AutoModelForMaskedLM
from translators import make_translator

COMMAND = re.compile(r"^    (?:\$ )?((?:echo .* \| |mpirun .* )?snug [a-z-].*?)(?: +# .*)?$", re.MULTILINE)
# options.md and planning.md hold snug's own output, which test_commands and test_guide check.
PAGES = [
    ROOT / "README.md",
    *sorted(set((ROOT / "docs").glob("*.md")) - {ROOT / "docs" / "options.md", ROOT / "docs" / "planning.md"}),
]
MODELS = {
    "google/flan-t5-small": "flan-t5",
    "google-t5/t5-small": "t5",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "smollm2",
    "Qwen/Qwen2.5-7B": "qwen2",
}
TRANSLATORS = {"Helsinki-NLP/opus-mt-fr-en": "marian", "facebook/nllb-200-distilled-600M": "nllb"}
ENCODERS = {"sentence-transformers/all-MiniLM-L12-v2": "bert", "google-bert/bert-base-uncased": "bert"}
SMALL = "--layers 1 --width 64 --heads 2 --context 32"
SHAPE = r" --(layers|width|heads|context) \S+"
LENGTH = r" --(minutes|epochs|steps) \S+"
RESUMING = ["snug", "train", "run"]
LAUNCHER = "mpirun.openmpi --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo --mca btl self,vader -n 2"
FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")
# The flags of other programs that the manual mentions, by the page that may mention them.
FOREIGN_FLAGS = {
    "exporting.md": {"--chat-template-kwargs"},
    "gpu-check.md": {"--opencl-device", "--sequences", "--time-scale", "--rehearsal"},
    "library.md": {"--cflags", "--libs"},
    "memory.md": {"--long"},
    "mpi.md": {"--map-by", "--bind-to", "--cpu-set"},
    "options.md": {"--tokenize"},
    "report.md": {"--logdir"},
}
OPENNMT = """model_dir: run
data: {train_features_file: train.fr, train_labels_file: train.en, source_vocabulary: words, target_vocabulary: mots}
train: {batch_size: 64, effective_batch_size: 64}
"""


def commands_of(page):
    return COMMAND.findall(page.read_text().replace("\\\n", ""))


def shrink(command):
    """Rewrites a command of the manual so that it runs in seconds on the CPU."""
    command = re.sub(r"mpirun --host \S+", LAUNCHER, re.sub(LENGTH, "", command))
    command = re.sub(r"cuda:\d", "cpu", command).replace("--device all", "--device cpu,cpu")
    if command.split()[:3] == RESUMING:
        return f"{command} --steps 3"
    if re.search("snug (train|bench)", command):
        command = command if re.search("--model|adapt.yml", command) else re.sub(SHAPE, "", command) + " " + SMALL
        command += " --steps 2"
    return command


@pytest.fixture(scope="module")
def reader_folder(tmp_path_factory, corpus):
    """A folder with the files that the manual's commands expect, and a trained run."""
    folder = tmp_path_factory.mktemp("desk")
    words = re.findall("[a-z]{2,8}", corpus.read_text())[:6000]
    lines = [" ".join(words[at : at + 6]) for at in range(0, len(words), 6)]
    shutil.copytree(ROOT / "examples", folder / "examples")
    (folder / "build").mkdir()
    (folder / "build" / "snug").symlink_to(ROOT / "build" / "snug")
    for name in ["shakespeare.txt", "corpus.txt", "books.txt", "test.txt", "build/bible.txt", "train.fr", "train.en"]:
        write_lines(folder / name, lines)
    (folder / "stories").mkdir()
    write_lines(folder / "stories" / "one.txt", lines)
    for name in ["dev.txt", "val.fr", "val.en", "test.fr", "test.en", "new.txt", "passages.txt"]:
        write_lines(folder / name, lines[:3])
    write_lines(folder / "words", ["<blank>", "<s>", "</s>", *sorted(set(words))])
    write_lines(folder / "mots", ["<blank>", "<s>", "</s>", *sorted(set(words), reverse=True)])
    write_lines(folder / "reviews.csv", ["stars,review", *(f"5,{line}" for line in lines)])
    write_lines(folder / "all-tickets.txt", lines)
    for name in ["tickets.csv", "test.csv"]:
        write_lines(folder / name, ["text,team", *(f"{line},team {i % 3}" for i, line in enumerate(lines[:60]))])
    for name in ["pairs.jsonl", "test.jsonl"]:
        write_lines(folder / name, [json.dumps({"question": line, "answer": "yes"}) for line in lines[:60]])
    preferences = [{"prompt": word, "chosen": "yes", "rejected": "no"} for word in words[:60]]
    write_lines(folder / "preferences.jsonl", map(json.dumps, preferences))
    chats = [[{"role": role, "content": line} for role in ["user", "assistant"]] for line in lines[:60]]
    write_lines(folder / "chats.jsonl", [json.dumps({"messages": chat}) for chat in chats])
    units = (
        f"<tu><tuv xml:lang='fr'><seg>{x[::-1]}</seg></tuv><tuv xml:lang='en'><seg>{x}</seg></tuv></tu>"
        for x in lines[:200]
    )
    write_lines(folder / "memory.tmx", ["<tmx version='1.4'><header srclang='fr'/><body>", *units, "</body></tmx>"])
    run_file = re.search(r"^    model: .*?\n\n", (ROOT / "docs" / "adapting.md").read_text(), re.MULTILINE | re.DOTALL)
    (folder / "adapt.yml").write_text(textwrap.dedent(run_file[0]))
    (folder / "config.yml").write_text(OPENNMT)
    snug(
        "train", "--arch=gpt-tiny", *SMALL.split(), "--data", folder / "books.txt", "--steps=2", "--out", folder / "run"
    )
    return folder


@pytest.fixture(scope="module")
def hub_cache(tmp_path_factory, corpus):
    """A Hugging Face cache with a tiny random model under each hub name that the manual uses."""
    folder = tmp_path_factory.mktemp("hub")
    tokenizer = make_tokenizer("smollm2", corpus, folder / "tokenizer")
    for name, family in (MODELS | TRANSLATORS | ENCODERS).items():
        repository = folder / f"models--{name.replace('/', '--')}"
        snapshot = repository / "snapshots" / ("0" * 40)
        snapshot.mkdir(parents=True)
        if name in TRANSLATORS:
            make_translator(family, snapshot)
        elif name in ENCODERS:
            encoders.make_model(family, AutoModelForMaskedLM, snapshot)
        else:
            make_model(family, snapshot, tokenizer)
        (repository / "refs").mkdir()
        (repository / "refs" / "main").write_text("0" * 40)
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if commands_of(page)], ids=lambda page: page.name)
def test_the_commands_of_a_page_work(page, reader_folder, hub_cache, tmp_path):
    shutil.copytree(reader_folder, tmp_path, symlinks=True, dirs_exist_ok=True)
    environment = os.environ | {"HF_HUB_CACHE": str(hub_cache), "HF_HUB_OFFLINE": "1", "SNUG_MEASURE": "0"}
    environment["PATH"] = f"{tmp_path}/build:{environment['PATH']}"
    for command in commands_of(page):
        if "snug train" in command and "examples/" not in command and command.split()[:3] != RESUMING:
            shutil.rmtree(tmp_path / (re.findall(r"--out (\S+)", command) or ["run"])[0], ignore_errors=True)
        result = subprocess.run(
            ["bash", "-c", shrink(command)], cwd=tmp_path, env=environment, input=b"", capture_output=True, check=False
        )
        assert result.returncode == 0, f"{shrink(command)}\n{result.stderr.decode()}"


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name} links to {name}"
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], page.name


def test_every_snug_flag_in_the_manual_exists():
    commands = re.findall(r"^## snug (\w+)", (ROOT / "docs" / "options.md").read_text(), re.MULTILINE)
    helps = "".join(run("snug", command, "--help").decode() for command in commands)
    known = {"--version", *re.findall(r"^  (--[\w-]+)", helps, re.MULTILINE)}
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        if page.name == "development.md":  # It is about the build tools and their flags.
            continue
        text = page.read_text()
        if page.name == "other-trainers.md":  # In its tables, only the last column is about snug.
            text = re.sub(r"^\|.*\| (?=.*\|$)", "", text, flags=re.MULTILINE)
        unknown = set(FLAG.findall(text)) - known - FOREIGN_FLAGS.get(page.name, set())
        assert not unknown, f"{page.name} names flags that snug does not have"


def test_every_message_on_the_troubleshooting_page_is_in_the_source():
    source = "".join(path.read_text() for path in (ROOT / "src").rglob("*.c"))
    source = re.sub(r'"\s+"', "", source)  # Joins the string literals that continue on the next line.
    quotes = re.findall(r"^> (.*)", (ROOT / "docs" / "troubleshooting.md").read_text(), re.MULTILINE)
    assert quotes
    assert [quote for quote in quotes if not all(piece.strip() in source for piece in quote.split("…"))] == []
