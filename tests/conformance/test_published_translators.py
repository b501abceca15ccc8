"""OPUS-MT, M2M-100, NLLB, mBART, BART and mT5, in their published layouts, against transformers and CTranslate2."""

import json
import os
import pickle
import shutil

import ctranslate2
import pytest
import torch
from conftest import attempt, download, json_lines, probe, run, snug, write_lines
from models import edit_json, in_full, load, logit_error, make_adapter, mean_loss
from safetensors.torch import load_file
from transformers import AutoTokenizer
from translators import LANGUAGES, LAYOUTS, make_pairs, make_translator

TOLERANCE = 1e-4
ZERO_FLOOR = 1e-6
QUICK = ["marian", "nllb", "mbart", "bart"]


class Translator:
    """A folder, with the languages that snug and transformers are told. A tuned model remembers its own."""

    def __init__(self, folder, family, is_tuned=False):
        self.folder, self.family = folder, family
        self.options, codes = ([], {}) if is_tuned else LANGUAGES[family]
        self.tokenizer = AutoTokenizer.from_pretrained(folder, **codes)
        self.model = load(folder)
        self.tag = ">>eng<< " if family == "marian, several targets" else ""
        self.forced = {}
        if codes:
            key = "decoder_start_token_id" if family == "mbart" else "forced_bos_token_id"
            code = f"__{codes['tgt_lang']}__" if family == "m2m_100" else codes["tgt_lang"]
            self.forced = {key: self.tokenizer.convert_tokens_to_ids(code)}

    def example(self, source, target):
        """mBART's labels end in the language, from which its decoder starts."""
        ids = self.tokenizer(self.tag + source, text_target=target)
        start = [self.model.config.decoder_start_token_id]
        labels = ids["labels"]
        return ids["input_ids"], [labels[-1], *labels[:-1]] if self.family == "mbart" else start + labels

    def text(self, ids):
        """The random models also write the special tokens that snug shows, and ids that have no token."""
        names = ["<s>", "<pad>", "</s>"]
        hidden = {id for id in self.tokenizer.convert_tokens_to_ids(names) if id != self.tokenizer.unk_token_id}
        tokens = [self.tokenizer.convert_ids_to_tokens(id) for id in ids if id not in hidden and id < self.size()]
        if self.family == "bart":
            return self.tokenizer.convert_tokens_to_string(tokens)
        shown = "".join(token for token in tokens if not is_language(token))
        return shown.replace("▁", " ")

    def size(self):
        return len(self.tokenizer.encoder) + 100 if self.family == "m2m_100" else len(self.tokenizer)

    def generate(self, source, **search):
        ids = torch.tensor([self.tokenizer(self.tag + source)["input_ids"]])
        return self.model.generate(input_ids=ids, **self.forced, **search)

    def translate(self, sources, *options):
        command = ["translate", "--model", self.folder, *self.options, "--json", *options]
        return [json.loads(line) for line in run("snug", *command, feed="\n".join(sources)).splitlines()]


def is_language(token):
    return token.startswith(("__", ">>")) or (len(token) > 4 and "_" in token)


def same_text(first, second):
    return first.split() == second.split()


@pytest.fixture(scope="module", params=[*QUICK, *in_full(name for name in LAYOUTS if name not in QUICK)])
def translator(request, tmp_path_factory):
    return Translator(make_translator(request.param, tmp_path_factory.mktemp("published")), request.param)


def write_pairs(path, pairs):
    return write_lines(path, (json.dumps({"source": source, "target": target}) for source, target in pairs))


def test_examples_and_their_loss_are_those_of_transformers(translator, tmp_path):
    pairs = [*make_pairs(1, 12), ("l'enfant  joue", "the child's river")]
    examples = [translator.example(*pair) for pair in pairs]
    data = ["--model", translator.folder, *translator.options, "--data", write_pairs(tmp_path / "pairs.jsonl", pairs)]
    assert [line["ids"] for line in json_lines("peek", "--all", *data)] == [a + b[1:] for a, b in examples]
    with torch.no_grad():
        expected = mean_loss(translator.model, examples)[0].item()
    assert snug("eval", *data)["loss"] == pytest.approx(expected, abs=TOLERANCE)


@pytest.mark.parametrize("is_adapted", [False, *in_full([True])])
def test_every_gradient_matches(translator, is_adapted, tmp_path):
    folder = make_adapter(translator.folder, tmp_path / "adapter") if is_adapted else translator.folder
    peer, examples = load(folder), [translator.example(*pair) for pair in make_pairs(2, 3)]
    mean_loss(peer, examples)[0].backward()
    probe("gradients", folder, tmp_path / "out", *(id for source, ids in examples for id in [*source, -2, *ids, -1]))
    actual = load_file(tmp_path / "out" / "model.safetensors")
    expected = {name.replace(".default", ""): p.grad for name, p in peer.named_parameters() if p.grad is not None}
    assert len(expected) >= len(actual) - 4
    for name, gradient in expected.items():
        assert (actual[name] - gradient).abs().max() <= TOLERANCE * gradient.abs().max() + ZERO_FLOOR, name


def test_translations_obey_the_models_own_rules_as_in_transformers(translator):
    sources = [source for source, _ in make_pairs(3, 8)]
    beam = translator.model.generation_config.num_beams or 1
    beam = beam if beam > 1 else 4
    ours = translator.translate(sources, "--n-best", 2)
    for source, line in zip(sources, ours, strict=True):
        settings = {
            "num_beams": beam,
            "num_return_sequences": 2,
            "return_dict_in_generate": True,
            "output_scores": True,
        }
        theirs = translator.generate(source, **settings)
        for own, ids, score in zip(line["n_best"], theirs.sequences.tolist(), theirs.sequences_scores, strict=True):
            assert own["score"] == pytest.approx(score.item(), abs=10 * TOLERANCE)
            assert same_text(own["text"], translator.text(ids))


def test_greedy_translations_are_those_of_transformers(translator, tmp_path):
    """With one beam, transformers applies a repetition penalty to logits, and snug to log-probabilities."""
    if translator.model.generation_config.repetition_penalty not in (None, 1):
        edit_json(
            shutil.copytree(translator.folder, tmp_path / "plain") / "generation_config.json",
            {"repetition_penalty": 1.0},
        )
        translator = Translator(tmp_path / "plain", translator.family)
    sources = [source for source, _ in make_pairs(4, 8)]
    for source, line in zip(sources, translator.translate(sources, "--beam", 1), strict=True):
        assert same_text(line["text"], translator.text(translator.generate(source, num_beams=1)[0].tolist()))


def in_ctranslate2(tuned, folder, sources):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    batch = [tokenizer.convert_ids_to_tokens(tokenizer.encode(tuned.tag + source)) for source in sources]
    first = json.loads((folder / "generation_config.json").read_text()).get("forced_bos_token_id")
    prefix = None if first is None else [tokenizer.convert_ids_to_tokens([first])] * len(batch)
    results = ctranslate2.Translator(str(folder)).translate_batch(batch, prefix, beam_size=1, max_decoding_length=100)
    return [tuned.text(tokenizer.convert_tokens_to_ids(result.hypotheses[0])) for result in results]


@pytest.mark.parametrize("lora", [[], *in_full([["--lora", 8]])])
def test_a_tuned_model_remembers_its_languages_in_snug_transformers_and_ctranslate2(translator, lora, tmp_path):
    data = ["--data", write_pairs(tmp_path / "pairs.jsonl", make_pairs(5, 300)), "--valid-share", 0, "--dropout", 0]
    recipe = ["--steps", 150, "--learning-rate", 5e-3, *lora]
    snug("train", "--model", translator.folder, *translator.options, *data, *recipe, "--out", tmp_path / "run")
    folder = tmp_path / "run" / "model"
    if lora:
        snug("export", "--model", folder, "--out", folder := tmp_path / "merged")
    rules = json.loads((folder / "generation_config.json").read_text())
    assert rules["max_length"] == translator.model.generation_config.max_length
    edit_json(
        folder / "generation_config.json", dict.fromkeys(["repetition_penalty", "no_repeat_ngram_size", "min_length"])
    )
    tuned, pairs = Translator(folder, translator.family, is_tuned=True), make_pairs(6, 8)
    assert [tuned.example(*pair) for pair in pairs] == [translator.example(*pair) for pair in pairs]
    sources = [source for source, _ in pairs]
    ours = [line["text"] for line in tuned.translate(sources, "--beam", 1, "--max-tokens", 100)]
    theirs = [tuned.text(tuned.generate(source, num_beams=1, max_new_tokens=100)[0].tolist()) for source in sources]
    assert all(map(same_text, ours, theirs))
    snug("export", "--model", folder, "--format", "ct2", "--out", tmp_path / "ct2")
    ended = [len(text) < 100 for text in ours]
    served = in_ctranslate2(tuned, tmp_path / "ct2", sources)
    assert sum(ended) >= 4 and all(
        same_text(a, b) for a, b, has_ended in zip(ours, served, ended, strict=True) if has_ended
    )


def variables_of(folder):
    """The variables of a CTranslate2 model, as their bytes by their names, with its aliases resolved."""
    content, at = (folder / "model.bin").read_bytes(), 0

    def take(length):
        nonlocal at
        at += length
        return content[at - length : at]

    def number(size):
        return int.from_bytes(take(size), "little")

    take(4), take(number(2)), take(4)
    variables = {}
    for _ in range(number(4)):
        name = take(number(2))
        take(4 * number(1) + 1)
        variables[name] = take(number(4))
    for _ in range(number(4)):
        alias = take(number(2))
        variables[alias] = variables[take(number(2))]
    return variables


def test_the_int8_export_has_the_matrices_of_ctranslate2s_own_converter(tmp_path):
    folder = make_translator("bart", tmp_path)
    edit_json(folder / "config.json", {"normalize_before": False})
    ctranslate2.converters.TransformersConverter(str(folder)).convert(str(tmp_path / "theirs"), quantization="int8")
    assert snug("export", "--model", folder, "--quantize", "int8", "--out", tmp_path / "ours")["format"] == "ct2"
    ours, theirs = variables_of(tmp_path / "ours"), variables_of(tmp_path / "theirs")
    arrays = {name: value for name, value in theirs.items() if len(value) > 4}
    assert len(arrays) > 100 and [name for name, value in arrays.items() if ours[name] != value] == []
    assert ctranslate2.Translator(str(tmp_path / "ours")).compute_type.startswith("int8")


def test_a_missing_unknown_or_ambiguous_language_gets_the_models_codes(tmp_path):
    model = ["translate", "--model", make_translator("nllb", tmp_path), "--source-language", "fr"]
    for code, words in [(None, "give --target-language"), ("due_Latn", "are deu_Latn"), ("zh", "zho_Hans, zho_Hant")]:
        result = attempt("snug", *model, *(["--target-language", code] if code else []), feed="le chat")
        assert result.returncode == 2 and words in result.stderr.decode()
    assert attempt("snug", *model, "--target-language", "zh-TW", feed="le chat").returncode == 0


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("form", ["zip", "legacy", "bare"])
def test_a_pickle_that_would_run_code_is_refused_by_name(form, tmp_path):
    weights = make_translator("bart", tmp_path) / "pytorch_model.bin"
    state = torch.load(weights) | {"extra": Payload(tmp_path / "ran")}
    if form == "bare":
        weights.write_bytes(pickle.dumps(Payload(tmp_path / "ran"), 2))
    else:
        torch.save(state, weights, _use_new_zipfile_serialization=form == "zip")
    result = attempt("snug", "translate", "--model", tmp_path, feed="le chat")
    assert result.returncode == 2 and b"posix.mkdir" in result.stderr and not (tmp_path / "ran").exists()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_pytorch_files_may_be_sharded_narrow_and_transposed(dtype, tmp_path):
    state = torch.load(make_translator("bart", tmp_path) / "pytorch_model.bin")
    (tmp_path / "pytorch_model.bin").unlink()
    state = {
        name: t.to(dtype).t().contiguous().t() if "fc1.weight" in name else t.to(dtype) for name, t in state.items()
    }
    files = {name: f"pytorch_model-{'decoder' in name:d}.bin" for name in state}
    for file in set(files.values()):
        torch.save({name: state[name] for name in state if files[name] == file}, tmp_path / file)
    edit_json(tmp_path / "pytorch_model.bin.index.json", {"metadata": {}, "weight_map": files})
    assert logit_error(tmp_path, [0, 70, 80, 2], [2, 0, 90, 91]) <= TOLERANCE


@pytest.mark.full
def test_mbart_50_has_the_ids_of_transformers_with_its_published_pieces(tmp_path):
    """mBART has XLM-R's SentencePiece model."""
    name = "sentencepiece.bpe.model"
    shutil.copy(download("FacebookAI/xlm-roberta-base", name) / name, tmp_path)
    edit_json(tmp_path / "tokenizer_config.json", {"tokenizer_class": "MBart50Tokenizer"})
    edit_json(tmp_path / "config.json", {"model_type": "mbart", "vocab_size": 250054})
    pair = ("Le chef de l'ONU déclare qu'il n'y a pas de solution.", "Şeful ONU declară că nu există o soluţie.")
    expected = AutoTokenizer.from_pretrained(tmp_path, src_lang="fr_XX", tgt_lang="ro_RO")(pair[0], text_target=pair[1])
    languages = ["--source-language", "fr", "--target-language", "ro"]
    ids = snug("peek", "--model", tmp_path, *languages, "--data", write_pairs(tmp_path / "pair.jsonl", [pair]))["ids"]
    assert ids == expected["input_ids"] + expected["labels"] and ids[0] == 250008


@pytest.mark.full
def test_bart_base_has_the_results_of_transformers_and_is_tuned_and_loaded_back(tmp_path):
    base = Translator(download("facebook/bart-base", "config.json", "model.safetensors", "tokenizer.json"), "bart")
    pairs = [("My friends are<mask> but they eat too many carbs.", "My friends are good, but they eat too many carbs.")]
    test_every_gradient_matches(base, False, tmp_path)
    with torch.no_grad():
        expected = mean_loss(base.model, [base.example(*pairs[0])])[0].item()
    data = ["--data", write_pairs(tmp_path / "pairs.jsonl", pairs)]
    assert snug("eval", "--model", base.folder, *data)["loss"] == pytest.approx(expected, abs=TOLERANCE)
    for beam in [1, 4]:
        theirs = base.generate(pairs[0][0], num_beams=beam, max_new_tokens=30)[0].tolist()
        assert base.translate([pairs[0][0]], "--beam", beam, "--max-tokens", 30)[0]["text"] == base.text(theirs)
    shouts = [(source, source.upper()) for _, source in make_pairs(7, 96)]
    data = ["--data", write_pairs(tmp_path / "shouts.jsonl", shouts), "--valid-share", 0, "--context", 64]
    snug("train", "--model", base.folder, *data, "--steps", 12, "--learning-rate", 2e-4, "--out", tmp_path / "run")
    tuned = Translator(tmp_path / "run" / "model", "bart", is_tuned=True)
    theirs = tuned.text(tuned.generate("the dog plays.", max_new_tokens=30)[0].tolist())
    assert tuned.translate(["the dog plays."], "--max-tokens", 30)[0]["text"] == theirs and theirs.isupper()
