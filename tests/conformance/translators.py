"""Makes tiny random translation models, each with the files that its family is published with."""

import io
import json
import random
import re

import sentencepiece
import torch
import transformers
from tokenizers import ByteLevelBPETokenizer
from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES

FRENCH = re.split(
    " ", "le chat chien mange dort très grand petit rouge été où maison rivière enfant joue dans avec sous"
)
ENGLISH = re.split(" ", "the cat dog eats sleeps very big small red summer where house river child plays in with under")
SIZES = {"d_model": 32, "encoder_layers": 2, "decoder_layers": 3, "max_position_embeddings": 128, "init_std": 0.3}
SIZES |= {
    f"{side}_{key}": size for side in ["encoder", "decoder"] for key, size in [("attention_heads", 4), ("ffn_dim", 48)]
}
FAIRSEQ = {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 2}
# Keys that the older of these models have in config.json, and that transformers no longer reads.
OLD_KEYS = {"add_bias_logits": False, "add_final_layer_norm": False, "normalize_before": False, "num_hidden_layers": 2}
OLD_KEYS |= {"static_position_embeddings": True, "gradient_checkpointing": False, "extra_pos_embeddings": 2}
# For each family: snug's options for the languages, and their codes in transformers.
LANGUAGES = {
    "marian": ([], {}),
    "marian, several targets": (["--target-language", "en"], {}),
    "m2m_100": (["--source-language", "fra", "--target-language", "en-GB"], {"src_lang": "fr", "tgt_lang": "en"}),
    "nllb": (["--source-language", "fr", "--target-language", "en"], {"src_lang": "fra_Latn", "tgt_lang": "eng_Latn"}),
    "mbart": (["--source-language", "fr", "--target-language", "en_XX"], {"src_lang": "fr_XX", "tgt_lang": "en_XX"}),
    "mbart-50": (
        ["--source-language", "fr-CA", "--target-language", "eng"],
        {"src_lang": "fr_XX", "tgt_lang": "en_XX"},
    ),
    "bart": ([], {}),
    "mt5": ([], {}),
}


def make_pairs(seed, count):
    generator = random.Random(seed)
    choices = [generator.choices(range(len(FRENCH)), k=generator.randint(2, 7)) for _ in range(count)]
    return [tuple(" ".join(words[i] for i in chosen) + "." for words in (FRENCH, ENGLISH)) for chosen in choices]


def write_json(path, content):
    path.write_text(json.dumps(content))


def write_pieces(path, sides, size, **settings):
    """Trains a SentencePiece model on some sides of the pairs, and returns its pieces."""
    model, texts = io.BytesIO(), (pair[side] for pair in make_pairs(0, 300) for side in sides)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=texts, model_writer=model, vocab_size=size, hard_vocab_limit=False, minloglevel=2, **settings
    )
    path.write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return [processor.id_to_piece(id) for id in range(len(processor))]


def marian(folder, tags=()):
    source, target = write_pieces(folder / "source.spm", [0], 45), write_pieces(folder / "target.spm", [1], 45)
    tokens = ["</s>", "<unk>", *sorted({*source[3:], *target[3:]}), *tags, "<pad>"]
    write_json(folder / "vocab.json", {token: id for id, token in enumerate(tokens)})
    write_json(folder / "tokenizer_config.json", {"source_lang": "fr", "target_lang": "gem" if tags else "en"})
    pad = len(tokens) - 1
    ids = {"pad_token_id": pad, "decoder_start_token_id": pad, "bos_token_id": 0, "eos_token_id": 0}
    shape = SIZES | ids | {"vocab_size": len(tokens), "activation_function": "swish", "scale_embedding": True}
    rules = {"bad_words_ids": [[pad]], "forced_eos_token_id": 0, "num_beams": 3, "max_length": 24}
    return "marian", shape, rules


def m2m_100(folder):
    pieces = write_pieces(folder / "sentencepiece.bpe.model", [0, 1], 90, model_type="bpe")
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *sorted(pieces[3:-1])]
    write_json(folder / "vocab.json", {token: id for id, token in enumerate(tokens)})
    write_json(folder / "tokenizer_config.json", {"src_lang": None, "tgt_lang": None})
    rules = {"early_stopping": True, "num_beams": 5, "max_length": 20}
    return "m2m_100", SIZES | FAIRSEQ | {"vocab_size": len(tokens) + 108, "scale_embedding": True}, rules


def nllb(folder):
    """Its tokenizer.json has the template of an older convention, which the tokenizer's class replaces."""
    pieces = write_pieces(folder / "sentencepiece.bpe.model", [0, 1], 90, model_type="bpe")
    vocabulary = {token: id for id, token in enumerate(["<s>", "<pad>", "</s>", "<unk>", *pieces[3:]])}
    merges = [(p[:at], p[at:]) for p in pieces[3:] for at in range(1, len(p)) if p[:at] in pieces and p[at:] in pieces]
    tokenizer = transformers.NllbTokenizer(vocab=vocabulary, merges=merges, legacy_behaviour=True)
    tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))
    config = {"tokenizer_class": "NllbTokenizer", "additional_special_tokens": FAIRSEQ_LANGUAGE_CODES, "src_lang": None}
    write_json(folder / "tokenizer_config.json", config)
    return "m2m_100", SIZES | FAIRSEQ | {"vocab_size": len(tokenizer) + 2, "scale_embedding": True}, {"max_length": 20}


def mbart(folder, name="MBartTokenizer", languages=25):
    pieces = write_pieces(folder / "sentencepiece.bpe.model", [0, 1], 70)
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": name})
    shape = SIZES | FAIRSEQ | {"vocab_size": len(pieces) + languages + 2, "scale_embedding": True}
    return "mbart", shape, {"num_beams": 3, "max_length": 20, "forced_eos_token_id": 2, "repetition_penalty": 1.3}


def bart(folder):
    learner = ByteLevelBPETokenizer()
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    learner.train_from_iterator(
        (text for pair in make_pairs(0, 300) for text in pair), 330, special_tokens=special, show_progress=False
    )
    model = json.loads(learner.to_str())["model"]
    tokenizer = transformers.RobertaTokenizer(vocab=model["vocab"], merges=[tuple(merge) for merge in model["merges"]])
    tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))
    rules = {"num_beams": 4, "no_repeat_ngram_size": 2, "forced_bos_token_id": 0, "forced_eos_token_id": 2}
    rules |= {"min_length": 6, "max_length": 18, "length_penalty": 2.0, "early_stopping": "never"}
    return "bart", SIZES | FAIRSEQ | {"vocab_size": len(tokenizer)}, rules


def mt5(folder):
    pieces = write_pieces(folder / "spiece.model", [0, 1], 70, pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    write_json(folder / "tokenizer_config.json", {"extra_ids": 0})
    shape = {"d_model": 24, "d_ff": 40, "num_layers": 2, "num_heads": 3, "d_kv": 12}
    return "mt5", shape | {"vocab_size": len(pieces), "tie_word_embeddings": False}, {"max_length": 20}


LAYOUTS = {
    "marian": marian,
    "marian, several targets": lambda folder: marian(folder, [">>deu<<", ">>eng<<"]),
    "m2m_100": m2m_100,
    "nllb": nllb,
    "mbart": mbart,
    "mbart-50": lambda folder: mbart(folder, "MBart50Tokenizer", 52),
    "bart": bart,
    "mt5": mt5,
}


def make_translator(family, folder):
    """The weights are in pytorch_model.bin. Marian has PyTorch's older format, and its rules in config.json."""
    torch.manual_seed(1)
    kind, shape, rules = LAYOUTS[family](folder)
    model = transformers.AutoModelForSeq2SeqLM.from_config(transformers.AutoConfig.for_model(kind, **shape))
    if kind == "mt5":
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.shared.weight) / 3)
    state = model.state_dict()
    for name, tensor in state.items():
        if tensor.dim() == 1 or name == "final_logits_bias":
            tensor += torch.randn_like(tensor) / 5
    torch.save(state, folder / "pytorch_model.bin", _use_new_zipfile_serialization=kind != "marian")
    config = json.loads(model.config.to_json_string()) | shape
    if kind == "marian":
        write_json(folder / "config.json", config | OLD_KEYS | rules)
    else:
        write_json(folder / "config.json", config)
        ids = {key: value for key, value in config.items() if key.endswith("_token_id") and "forced" not in key}
        write_json(folder / "generation_config.json", ids | rules)
    return folder
