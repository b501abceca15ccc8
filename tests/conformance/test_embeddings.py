"""Embedding models, against sentence-transformers."""

import json

import numpy as np
import pytest
import transformers
from conftest import download, run, snug
from encoders import assert_stepped, first_is_quick, make_model, sentences, step_once, write_records
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import losses, modules


def embed(model, texts):
    lines = run("snug", "embed", "--model", model, "--json", feed="\n".join(texts)).splitlines()
    return np.array([json.loads(line)["embedding"] for line in lines])


def make_embedder(family, pooling, folder):
    make_model(family, transformers.AutoModel, folder / "plain")
    transformer = modules.Transformer(str(folder / "plain"), max_seq_length=20)
    model = SentenceTransformer(modules=[transformer, modules.Pooling(transformer.get_embedding_dimension(), pooling)])
    model.save(str(folder / "m"), create_model_card=False)
    return model.eval()


def write_triples(path, columns):
    return write_records(
        path, [dict(zip(["anchor", "positive", "negative"], row, strict=False)) for row in zip(*columns, strict=True)]
    )


@pytest.mark.parametrize(
    ("family", "pooling", "count"),
    first_is_quick([("mpnet", "mean", 3), ("bert", "mean", 2), ("modernbert", "cls", 2), ("llama", "lasttoken", 3)]),
)
def test_the_gradient_over_many_micro_batches_is_that_of_the_whole_batch(family, pooling, count, tmp_path):
    model = make_embedder(family, pooling, tmp_path)
    columns = [
        [f"{'my ' * i}{'fee ' * column}{text}" for i, text in enumerate(sentences(7, seed=column))]
        for column in range(count)
    ]
    data = write_triples(tmp_path / "d.jsonl", columns)
    loss = step_once(tmp_path / "m", data, tmp_path / "r", "--task", "embed", "--micro-batch-tokens", 40)
    expected = losses.MultipleNegativesRankingLoss(model)([model.preprocess(column) for column in columns], None)
    expected.backward()
    assert loss == pytest.approx(expected.item(), rel=1e-4)
    trained = SentenceTransformer(str(tmp_path / "r/model"))
    assert_stepped(model, trained)
    assert embed(tmp_path / "r/model", columns[0]) == pytest.approx(trained.encode(columns[0]), abs=2e-4)


@pytest.mark.full
def test_an_adapter_and_its_merged_model_load_in_sentence_transformers(tmp_path):
    before = make_embedder("bert", "cls", tmp_path)
    columns = [sentences(40, seed=column) for column in range(2)]
    data = write_triples(tmp_path / "d.jsonl", columns)
    snug(
        "train",
        "--model",
        tmp_path / "m",
        "--data",
        data,
        "--out",
        tmp_path / "r",
        "--lora",
        4,
        "--steps",
        5,
        "--learning-rate",
        0.01,
        "--valid-share",
        0,
    )
    snug("export", "--model", tmp_path / "r/model", "--out", tmp_path / "merged")
    ours = embed(tmp_path / "r/model", columns[0])
    assert np.abs(ours - before.encode(columns[0])).max() > 0.01
    for folder in ("r/model", "merged"):
        assert ours == pytest.approx(SentenceTransformer(str(tmp_path / folder)).encode(columns[0]), abs=2e-4)


def test_recall_and_mrr_rank_the_distinct_texts_that_no_record_pairs_with_the_anchor(tmp_path):
    model = make_embedder("roberta", "mean", tmp_path)
    anchors, positives = sentences(30, longest=2), sentences(30, seed=1, longest=1)
    assert len(set(anchors)) < 30 > len(set(positives))
    scores = snug(
        "eval", "--model", tmp_path / "m", "--data", write_triples(tmp_path / "d.jsonl", [anchors, positives])
    )
    vector = dict(zip(anchors + positives, model.encode(anchors + positives, normalize_embeddings=True), strict=True))
    ranks, terms = [], []
    for anchor, positive in zip(anchors, positives, strict=True):
        matching = {anchor} | {b for a, b in zip(anchors, positives, strict=True) if a == anchor}
        logits = {text: 20 * vector[anchor] @ vector[text] for text in positives}
        ranks.append(1 + sum(logits[text] > logits[positive] for text in set(positives) - matching))
        rivals = [logits[text] for text in positives if text not in matching]
        terms.append(np.logaddexp.reduce([logits[positive], *rivals]) - logits[positive])
    assert scores["loss"] == pytest.approx(np.mean(terms), rel=1e-4)
    assert scores["mrr"] == pytest.approx(np.mean(1 / np.array(ranks)))
    assert scores["recall_at_10"] == pytest.approx(np.mean(np.array(ranks) <= 10))


@pytest.mark.full
@pytest.mark.parametrize("name", ["all-MiniLM-L12-v2", "all-mpnet-base-v2"])
def test_a_published_model_gives_the_vectors_of_sentence_transformers(name):
    folder = download(f"sentence-transformers/{name}", "*.json", "model.safetensors")
    texts = ["", *sentences(10, longest=400)]
    assert embed(folder, texts) == pytest.approx(SentenceTransformer(str(folder)).encode(texts), abs=1e-5)
