"""SentencePiece models against the sentencepiece library."""

import json

import pytest
import sentencepiece
from conftest import attempt, download, json_lines, probe, random_unicode, run, snug, write_lines
from tokenizers import Tokenizer

SYMBOLS = {"user_defined_symbols": ["<b>", "</b>", "aaa", "ＡＢ", "▁the▁"], "control_symbols": ["<ctl>"]}
SETTINGS = {
    "unigram": {},
    "bpe": {"model_type": "bpe"},
    "unigram, bytes": {"byte_fallback": True, "normalization_rule_name": "nmt_nfkc_cf"} | SYMBOLS,
    "bpe, as Llama": {
        "model_type": "bpe",
        "byte_fallback": True,
        "normalization_rule_name": "identity",
        "remove_extra_whitespaces": False,
        "allow_whitespace_only_pieces": True,
        "split_digits": True,
    },
    "bpe, across words": {"model_type": "bpe", "split_by_whitespace": False, "add_dummy_prefix": False} | SYMBOLS,
    "unigram, no end": {"eos_id": -1, "bos_id": -1, "unk_id": 5, "split_by_whitespace": False},
}
ODD = [
    " two  spaces ",
    "a▁b ▁ c▁",
    "ﬁ ＡＢＣ ½ e\u0301 ｶﾞ",
    "<b>the the the</b> aaaaaaa",
    "\u3000x\u200by\u00a0",
    "<unk> ……… 1111",
]


def train_pieces(folder, lines, size=700, **settings):
    with (folder / "pieces.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines), model_writer=file, vocab_size=size, num_threads=1, minloglevel=2, **settings
        )
    return folder / "pieces.model"


@pytest.fixture(scope="module")
def lines(corpus):
    code = [line for line in corpus.read_text().splitlines()[:2500] if line.strip() and "s>" not in line]
    return code + [random_unicode(seed, 30).replace("<|endoftext|>", "") for seed in range(200)]


def assert_same_ids(model, texts, folder):
    texts = [text for text in texts if text.strip()]
    records = write_lines(folder / "texts.jsonl", (json.dumps({"text": text}) for text in texts))
    ours = [json.loads(line) for line in run("snug", "tokenize", "--tokenizer", model, "--data", records).splitlines()]
    theirs = sentencepiece.SentencePieceProcessor(model_file=str(model)).encode(texts)
    assert len(ours) == len(theirs)
    assert [text for text, a, b in zip(texts, ours, theirs, strict=True) if a != b] == []


@pytest.mark.parametrize("kind", SETTINGS)
def test_ids_are_those_of_sentencepiece(kind, lines, tmp_path):
    model = train_pieces(tmp_path, lines[::2], character_coverage=0.99, **SETTINGS[kind])
    assert_same_ids(model, [*lines, *ODD, " ".join(lines[:40])], tmp_path)
    peer = sentencepiece.SentencePieceProcessor(model_file=str(model))
    ids = peer.encode("return the  values, if not None")
    assert probe("decode", model, *ids).decode() == peer.decode(ids)


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "file"),
    [("google-t5/t5-small", "spiece.model"), ("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model")],
)
def test_ids_of_published_models_are_those_of_sentencepiece(name, file, lines, tmp_path):
    (tmp_path / "own.model").write_bytes((download(name, file) / file).read_bytes())
    assert_same_ids(tmp_path / "own.model", [*lines, *ODD], tmp_path)


@pytest.mark.parametrize("kind", ["unigram", "bpe, as Llama"])
def test_a_model_trained_with_one_is_saved_with_a_tokenizer_that_others_can_read(kind, lines, tmp_path):
    model, text = train_pieces(tmp_path, lines[:2000], **SETTINGS[kind]), write_lines(tmp_path / "text", lines[:500])
    shape = ["--arch", "gpt-tiny", "--layers", 1, "--width", 32, "--heads", 2, "--context", 32]
    snug("train", *shape, "--tokenizer", model, "--data", text, "--steps", 1, "--out", tmp_path / "run")
    saved = tmp_path / "run" / "model" / "tokenizer.json"
    peer, other = sentencepiece.SentencePieceProcessor(model_file=str(model)), Tokenizer.from_file(str(saved))
    texts = [line for line in lines[:500] if line.isascii()]
    agreeing = sum(other.encode(text).ids == peer.encode(text) for text in texts)
    assert agreeing >= 0.97 * len(texts)  # The formats break ties differently.
    records = write_lines(tmp_path / "texts.jsonl", (json.dumps({"text": text}) for text in lines))
    own = [run("snug", "tokenize", "--tokenizer", path, "--data", records) for path in (model, saved)]
    assert own[0] == own[1]


def test_a_character_model_is_refused_by_name(lines, tmp_path):
    model = train_pieces(tmp_path, lines[:2000], size=60, model_type="char")
    result = attempt("snug", "tokenize", "--tokenizer", model, "--data", "-", feed="text")
    assert result.returncode == 2 and b"model_type other than unigram and bpe" in result.stderr


def test_the_opennmt_import_cuts_by_the_model_and_numbers_by_the_vocabulary_file(lines, tmp_path):
    model = train_pieces(tmp_path, lines[:2000])
    peer = sentencepiece.SentencePieceProcessor(model_file=str(model))
    tokens = ["<blank>", "<s>", "</s>", *sorted(peer.id_to_piece(id) for id in range(3, 600))]
    write_lines(tmp_path / "vocab.txt", tokens)
    texts = [line.strip() for line in lines[:60]]
    write_lines(tmp_path / "a.txt", texts)
    sides = {"source": {"type": "SentencePieceTokenizer", "params": {"model": str(model)}}}
    sides["target"] = {"mode": "none", "sp_model_path": str(model)}
    data = {f"{side}_tokenization": setting for side, setting in sides.items()}
    data |= {f"{side}_vocabulary": str(tmp_path / "vocab.txt") for side in sides}
    data |= {f"train_{kind}_file": str(tmp_path / "a.txt") for kind in ["features", "labels"]}
    (tmp_path / "config.yml").write_text(json.dumps({"model_dir": str(tmp_path / "run"), "data": data}))
    (tmp_path / "snug.yml").write_bytes(run("snug", "import", tmp_path / "config.yml", "--arch", "transformer-tiny"))
    json_lines("prepare", tmp_path / "snug.yml")
    ours = run(
        "snug",
        "tokenize",
        "--tokenizer",
        tmp_path / "run" / "data",
        "--data",
        tmp_path / "a.txt",
        "--documents",
        "line",
    )
    number = {token: id for id, token in enumerate(tokens)}
    expected = [[number.get(piece, len(tokens)) for piece in peer.encode(text, out_type=str)] for text in texts]
    assert [json.loads(line) for line in ours.splitlines()] == expected
