"""Classifiers and masked language models, against transformers, PEFT and scikit-learn."""

import json

import numpy as np
import peft
import pyarrow
import pyarrow.parquet
import pytest
import torch
import transformers
from conftest import download, json_lines, probe, run, snug, write_lines
from encoders import CONFIGS, ENCODERS, assert_stepped, first_is_quick, make_model, sentences, step_once, write_records
from sklearn import metrics
from transformers import AutoModelForMaskedLM, AutoModelForSequenceClassification, AutoTokenizer

NAMES = ["fraud", "billing", "cards"]
LABELS = {"id2label": dict(enumerate(NAMES)), "label2id": {name: i for i, name in enumerate(NAMES)}}


def classify(folder, texts, *options):
    return list(
        map(
            json.loads,
            run("snug", "classify", "--model", folder, "--json", *options, feed="\n".join(texts)).splitlines(),
        )
    )


def assert_same_predictions(ours, theirs):
    assert [each["label"] for each in ours] == [each["label"] for each in theirs]
    assert [each["score"] for each in ours] == pytest.approx([each["score"] for each in theirs], abs=1e-4)


@pytest.mark.parametrize("family", first_is_quick(CONFIGS))
def test_the_gradient_on_pairs_that_are_cut_is_that_of_transformers(family, tmp_path):
    model, tokenizer = make_model(family, AutoModelForSequenceClassification, tmp_path / "m", **LABELS)
    first, second, labels = sentences(9), sentences(9, seed=1), [i % 3 for i in range(9)]
    rows = [{"premise": a, "hypothesis": b, "team": NAMES[i]} for a, b, i in zip(first, second, labels, strict=True)]
    data = write_records(tmp_path / "d.jsonl", rows)
    loss = step_once(
        tmp_path / "m", data, tmp_path / "r", "--label-field", "team", "--context", 24, "--micro-batch-tokens", 48
    )
    batch = tokenizer(first, second, padding=True, truncation=True, max_length=24, return_tensors="pt")
    expected = model(**batch, labels=torch.tensor(labels)).loss
    expected.backward()
    assert loss == pytest.approx(expected.item(), rel=2e-5)
    assert_stepped(model, AutoModelForSequenceClassification.from_pretrained(tmp_path / "r/model"))
    pipeline = transformers.pipeline("text-classification", model=tmp_path / "r/model")
    pairs = [{"text": a, "text_pair": b} for a, b in zip(first, second, strict=True)]
    ours = classify(tmp_path / "r/model", [f"{a}\t{b}" for a, b in zip(first, second, strict=True)])
    assert_same_predictions(ours, pipeline(pairs, truncation=True, batch_size=4))


@pytest.mark.parametrize("problem", ["multi_label_classification", "regression"])
def test_the_other_losses_are_those_of_transformers(problem, tmp_path):
    settings = {"num_labels": 1} if problem == "regression" else LABELS
    model, tokenizer = make_model(
        "bert", AutoModelForSequenceClassification, tmp_path / "m", problem_type=problem, **settings
    )
    texts = sentences(8)
    wanted = [[float(i >> bit & 1) for bit in range(3)] for i in range(8)]
    labels = [[name for name, has in zip(NAMES, row, strict=True) if has] for row in wanted]
    if problem == "regression":
        wanted = labels = [1.5, -0.5] * 4  # Their spread is 1, by which the output layer's rate is multiplied.
    pyarrow.parquet.write_table(pyarrow.table({"body": texts, "y": labels}), tmp_path / "d.parquet")
    loss = step_once(tmp_path / "m", tmp_path / "d.parquet", tmp_path / "r", "--label-field", "y")
    expected = model(**tokenizer(texts, padding=True, return_tensors="pt"), labels=torch.tensor(wanted)).loss
    expected.backward()
    assert loss == pytest.approx(expected.item(), rel=2e-5)
    assert_stepped(model, AutoModelForSequenceClassification.from_pretrained(tmp_path / "r/model"))


@pytest.mark.parametrize(
    ("family", "options"),
    first_is_quick([("bert", []), *[(family, ["--lora", 4]) for family in ["roberta", "distilbert", "llama"]]]),
)
def test_a_new_head_loads_in_the_pipeline_with_its_labels_and_is_scored_as_by_scikit_learn(family, options, tmp_path):
    head = AutoModelForMaskedLM if family in ENCODERS else transformers.AutoModelForCausalLM
    make_model(family, head, tmp_path / "m")
    texts = sentences(90, longest=4)
    labels = ["lost <b>" if "card" in text else "Zürich" if "fee" in text else "other" for text in texts]
    data = write_records(tmp_path / "d.jsonl", [{"text": a, "label": b} for a, b in zip(texts, labels, strict=True)])
    snug(
        "train",
        "--model",
        tmp_path / "m",
        "--task",
        "classify",
        "--data",
        data,
        "--out",
        tmp_path / "r",
        "--steps",
        30,
        "--learning-rate",
        3e-3,
        *options,
    )
    folder = tmp_path / "r/model"
    ours, model = classify(folder, texts), str(folder)
    if options:
        config = transformers.AutoConfig.from_pretrained(folder, subfolder="labels")
        model = peft.AutoPeftModelForSequenceClassification.from_pretrained(
            folder, id2label=config.id2label, problem_type=config.problem_type
        )
    assert_same_predictions(
        ours, transformers.pipeline("text-classification", model=model, tokenizer=str(folder))(texts)
    )
    predicted, scores = [each["label"] for each in ours], snug("eval", "--model", folder, "--data", data)
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(labels, predicted))
    assert scores["macro_f1"] == pytest.approx(metrics.f1_score(labels, predicted, average="macro"))
    assert scores["majority_macro_f1"] == pytest.approx(metrics.f1_score(labels, ["other"] * 90, average="macro"))
    if options:
        base = AutoModelForSequenceClassification.from_pretrained(tmp_path / "m", num_labels=3)
        logits = peft.PeftModel.from_pretrained(base, folder)(
            **AutoTokenizer.from_pretrained(folder)(texts[0], return_tensors="pt")
        ).logits
        assert logits.softmax(-1).max().item() == pytest.approx(ours[0]["score"], abs=1e-4)
        snug("export", "--model", folder, "--out", tmp_path / "merged")
        assert_same_predictions(ours, transformers.pipeline("text-classification", model=tmp_path / "merged")(texts))


@pytest.mark.parametrize("settings", [{}, {"do_lower_case": False, "tokenizer_class": "BertTokenizer"}])
def test_a_folder_with_only_a_vocab_txt_is_tokenized_as_by_transformers(settings, tmp_path):
    make_model("bert", AutoModelForMaskedLM, tmp_path)
    vocab = AutoTokenizer.from_pretrained(tmp_path).get_vocab()
    (tmp_path / "tokenizer.json").unlink()
    (tmp_path / "vocab.txt").write_text("".join(f"{token}\r\n" for token in sorted(vocab, key=vocab.get)))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    texts = [*sentences(20), "a [MASK] fee"]
    data = write_records(tmp_path / "d.jsonl", [{"text": text, "label": i % 2} for i, text in enumerate(texts)])
    expected = AutoTokenizer.from_pretrained(tmp_path)(texts)["input_ids"]
    assert [each["ids"] for each in json_lines("peek", "--model", tmp_path, "--data", data, "--all")] == expected
    snug("train", "--model", tmp_path, "--data", data, "--out", tmp_path / "r", "--steps", 1)
    assert AutoTokenizer.from_pretrained(tmp_path / "r/model")(texts)["input_ids"] == expected


def test_a_parquet_column_with_lists_of_integers_holds_labels(tmp_path):
    make_model("bert", AutoModelForMaskedLM, tmp_path / "m")
    table = pyarrow.table({"text": sentences(12), "labels": [[3, 5], [7], []] * 4})
    pyarrow.parquet.write_table(table, tmp_path / "d.parquet")
    snug("train", "--model", tmp_path / "m", "--data", tmp_path / "d.parquet", "--out", tmp_path / "r", "--steps", 1)
    assert transformers.AutoConfig.from_pretrained(tmp_path / "r/model").id2label == {0: "3", 1: "5", 2: "7"}


def random_at(key, counter):
    """SplitMix64, from which snug draws its masks."""
    return mix((key + (counter + 1) * 0x9E3779B97F4A7C15) % 2**64)


def mix(bits):
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return bits ^ bits >> 31


def mask(ids, number, tokenizer, kept):
    inputs, labels = list(ids), [-100] * len(ids)
    for i, token in enumerate(ids):
        bits = random_at(random_at(random_at(mix(1), 9), number), i)
        if bits / 2**64 < 0.15 and token not in kept:
            draw, labels[i] = random_at(bits, 0) / 2**64, token
            inputs[i] = (
                tokenizer.mask_token_id if draw < 0.8 else random_at(bits, 1) % len(tokenizer) if draw < 0.9 else token
            )
    return inputs, labels


@pytest.mark.parametrize("family", first_is_quick(ENCODERS))
def test_the_gradient_of_masked_text_is_that_of_transformers(family, tmp_path):
    model, tokenizer = make_model(family, AutoModelForMaskedLM, tmp_path / "m")
    data = write_lines(tmp_path / "d.txt", [" ".join(sentences(200))])
    loss = step_once(tmp_path / "m", data, tmp_path / "r", "--context", 60, "--batch-examples", 3)
    windows = json.loads(probe("batches", tmp_path / "r", 1))
    inputs, labels = zip(
        *(mask(ids[:-1], i, tokenizer, tokenizer("")["input_ids"]) for i, ids in enumerate(windows)), strict=True
    )
    assert not (torch.tensor(inputs) == tokenizer.pad_token_id).any()  # RoBERTa gives that token no position.
    expected = model(torch.tensor(inputs), labels=torch.tensor(labels)).loss
    expected.backward()
    assert loss == pytest.approx(expected.item(), rel=2e-5)
    assert_stepped(model, AutoModelForMaskedLM.from_pretrained(tmp_path / "r/model"))
    assert len(transformers.pipeline("fill-mask", model=tmp_path / "r/model")(f"my {tokenizer.mask_token}")) == 5


@pytest.mark.full
@pytest.mark.parametrize(
    "name",
    [
        "google-bert/bert-base-uncased",
        "FacebookAI/roberta-base",
        "FacebookAI/xlm-roberta-base",
        "answerdotai/ModernBERT-base",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "cross-encoder/ms-marco-MiniLM-L6-v2",
    ],
)
def test_a_published_encoder_tokenizes_and_classifies_as_in_transformers(name, tmp_path):
    folder = download(name, "*.json", "vocab.txt", "model.safetensors")
    texts = sentences(20, longest=90)
    data = write_records(tmp_path / "d.jsonl", [{"text": text, "label": i % 2} for i, text in enumerate(texts)])
    shown = json_lines("peek", "--model", folder, "--data", data, "--all")
    assert [each["ids"] for each in shown] == AutoTokenizer.from_pretrained(folder)(texts)["input_ids"]
    snug("train", "--model", folder, "--data", data, "--out", tmp_path / "r", "--steps", 1, "--batch-examples", 2)
    theirs = transformers.pipeline("text-classification", model=tmp_path / "r/model")(texts[:4])
    assert_same_predictions(classify(tmp_path / "r/model", texts[:4]), theirs)
    assert np.isfinite([each["score"] for each in theirs]).all()
