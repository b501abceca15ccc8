"""Makes tiny random encoders and decoders with real kinds of tokenizers, and reads snug's gradient from one update."""

import json
import random

import pytest
import tokenizers
import torch
import transformers
from conftest import run, write_lines
from models import LLAMA
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors, trainers

WORDS = "my card was lost stolen refund the a transfer Café naïve top-up ÉCHEC 你好 failed pending why isn't fee 42"
BERT = {"hidden_size": 32, "intermediate_size": 56, "num_hidden_layers": 2, "num_attention_heads": 4}
BERT |= {"max_position_embeddings": 70, "initializer_range": 0.2, "layer_norm_eps": 1e-3}
MODERN = BERT | {"num_hidden_layers": 3, "local_attention": 6, "global_attn_every_n_layers": 2, "norm_eps": 1e-3}
MODERN |= {"pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2, "cls_token_id": 0, "sep_token_id": 2}
ENCODERS = {
    "bert": BERT,
    "distilbert": {"dim": 32, "hidden_dim": 56, "n_layers": 2, "n_heads": 4, "initializer_range": 0.2},
    "roberta": BERT | {"type_vocab_size": 1},
    "xlm-roberta": BERT | {"type_vocab_size": 1, "hidden_act": "relu"},
    "mpnet": BERT,
    "modernbert": MODERN | {"classifier_pooling": "mean"},
}
CONFIGS = ENCODERS | {"llama": LLAMA | {"pad_token_id": 1}, "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4}}
CONFIGS["gpt2"] |= {"n_positions": 70, "pad_token_id": 1, "initializer_range": 0.2}
ONE_STEP = ["--optimizer", "sgd", "--learning-rate", 1, "--schedule", "constant", "--warmup", 0, "--clip", 0]
ONE_STEP += ["--steps", 1, "--valid-share", 0, "--dropout", 0, "--precision", "fp32"]


def sentences(count, seed=0, longest=14):
    generator = random.Random(seed)
    return [" ".join(generator.choices(WORDS.split(), k=generator.randint(1, longest))) for _ in range(count)]


def write_records(path, records):
    return write_lines(path, map(json.dumps, records))


def make_tokenizer(family):
    if family in ("bert", "distilbert"):
        names = {"pad": "[PAD]", "unk": "[UNK]", "cls": "[CLS]", "sep": "[SEP]", "mask": "[MASK]"}
        core = tokenizers.Tokenizer(models.WordPiece(unk_token="[UNK]"))
        core.normalizer, core.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
        core.decoder, core.post_processor = decoders.WordPiece(), processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
        trainer = trainers.WordPieceTrainer(vocab_size=90, special_tokens=list(names.values()))
    else:
        names = {"bos": "<s>", "pad": "<pad>", "eos": "</s>", "unk": "<unk>", "mask": "<mask>"}
        core = tokenizers.Tokenizer(models.BPE())
        core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
        if family in ENCODERS:
            core.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(vocab_size=330, special_tokens=list(names.values()), initial_alphabet=alphabet)
    trainer.show_progress = False
    core.train_from_iterator(sentences(50), trainer)
    inputs = ["input_ids", "attention_mask"] + ["token_type_ids"] * (family == "bert")
    special = {f"{key}_token": text for key, text in names.items()}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, model_input_names=inputs, **special)


def make_model(family, head, folder, **settings):
    """`head` is one of transformers' Auto classes. Biases and norms are moved off their start."""
    torch.manual_seed(1)
    tokenizer = make_tokenizer(family)
    config = transformers.AutoConfig.for_model(family, vocab_size=len(tokenizer), **CONFIGS[family] | settings)
    model = head.from_config(config).eval()
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model, tokenizer


def step_once(model, data, out, *options):
    """Takes one step of plain gradient descent at a rate of 1. Returns its loss."""
    lines = run("snug", "train", "--model", model, "--data", data, "--out", out, *ONE_STEP, *options, "--json")
    return next(line for line in map(json.loads, lines.splitlines()) if line.get("event") == "step")["loss"]


def assert_stepped(before, after):
    """`before` has PyTorch's gradients, and `after` the weights that step_once saved."""
    moved = dict(after.named_parameters())
    largest = max(parameter.grad.abs().max() for parameter in before.parameters() if parameter.grad is not None)
    for name, parameter in before.named_parameters():
        if parameter.grad is not None:
            tolerance = 3e-4 * parameter.grad.abs().max() + 3e-6 * largest + 3e-7
            assert (parameter - moved[name] - parameter.grad).abs().max() < tolerance, name


def first_is_quick(cases):
    """Leaves all cases but the first to make check-full."""
    first, *rest = (case if isinstance(case, tuple) else (case,) for case in cases)
    return [pytest.param(*first), *(pytest.param(*case, marks=pytest.mark.full) for case in rest)]
