"""The peers' side of bench/classifying.py. Each job is a process of its own, and prints the seconds that it took.

Loading a model, and converting it for ONNX Runtime, are not timed.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import sentence_transformers
import torch
import transformers
from common import THREADS
from onnxruntime import InferenceSession, SessionOptions
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss

RATE, HEAD_RATE = 1e-4, 3e-3
INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
QUIET: dict[str, Any] = {"save_strategy": "no", "logging_strategy": "no", "disable_tqdm": True, "use_cpu": True}
HAS_BF16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text()


def read_records(path: str) -> datasets.Dataset:
    return datasets.Dataset.from_list(list(map(json.loads, Path(path).read_text().splitlines())))


def train_classifier(name: str, data: str, out: str) -> float:
    """One epoch with dynamic padding, batches of similar lengths, fused AdamW, and bf16 where the processor has it."""
    records = read_records(data)
    labels = sorted(set(records["category"]))
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name, num_labels=len(labels))
    groups = [{"params": model.base_model.parameters()}, {"params": model.classifier.parameters(), "lr": HEAD_RATE}]
    arguments = transformers.TrainingArguments(
        out,
        num_train_epochs=1,
        per_device_train_batch_size=32,
        train_sampling_strategy="group_by_length",
        bf16=HAS_BF16,
        **QUIET,
    )
    start = time.perf_counter()
    transformers.Trainer(
        model,
        arguments,
        train_dataset=records.map(lambda row: {**tokenizer(row["text"]), "label": labels.index(row["category"])}),
        processing_class=tokenizer,
        optimizers=(torch.optim.AdamW(groups, lr=RATE, fused=True), None),
    ).train()
    return time.perf_counter() - start


def train_embedder(name: str, data: str, out: str) -> float:
    """One epoch at the trainer's default rate, with the warmup and the sampler that its manual advises."""
    model = sentence_transformers.SentenceTransformer(name)
    arguments = sentence_transformers.SentenceTransformerTrainingArguments(
        out,
        num_train_epochs=1,
        per_device_train_batch_size=64,
        warmup_steps=0.1,
        batch_sampler="no_duplicates",
        **QUIET,
    )
    start = time.perf_counter()
    sentence_transformers.SentenceTransformerTrainer(
        model, arguments, read_records(data), loss=MultipleNegativesRankingLoss(model)
    ).train()
    seconds = time.perf_counter() - start
    model.save(out, create_model_card=False)
    return seconds


class FirstOutput(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.model(**dict(zip(INPUTS, inputs, strict=True)))[0]


def convert(command: str, name: str, out: str) -> float:
    """Writes fp32.onnx, with ONNX Runtime's fused BERT operators, and its dynamic quantization as int8.onnx."""
    head = transformers.AutoModelForSequenceClassification if command == "classify" else transformers.AutoModel
    model = head.from_pretrained(name, attn_implementation="eager")
    sample = transformers.AutoTokenizer.from_pretrained(name)(["a b c", "d"], padding=True, return_tensors="pt")
    axes = {key: {0: "batch", 1: "tokens"} for key in INPUTS}
    inputs = tuple(sample[key] for key in INPUTS)
    torch.onnx.export(
        FirstOutput(model).eval(), inputs, f"{out}/plain.onnx", input_names=INPUTS, dynamic_axes=axes, dynamo=False
    )
    sizes = model.config.num_attention_heads, model.config.hidden_size
    optimize_model(f"{out}/plain.onnx", "bert", *sizes, opt_level=0).save_model_to_file(f"{out}/fp32.onnx")
    options = {"DefaultTensorType": 1}  # float, for the outputs of the fused operators
    quantize_dynamic(f"{out}/fp32.onnx", f"{out}/int8.onnx", weight_type=QuantType.QInt8, extra_options=options)
    return 0


def serve(name: str, graph: str, lines: str) -> float:
    """The texts are sorted by their number of tokens, so that the batches of 32 have almost no padding."""
    options = SessionOptions()
    options.intra_op_num_threads = THREADS
    session = InferenceSession(graph, options)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    start = time.perf_counter()
    rows = sorted(tokenizer(Path(lines).read_text().splitlines())["input_ids"], key=len)
    for first in range(0, len(rows), 32):
        batch = rows[first : first + 32]
        ids = np.array([row + [0] * (len(batch[-1]) - len(row)) for row in batch])
        values = zip(session.get_inputs(), [ids, ids > 0, 0 * ids], strict=True)
        session.run(None, {key.name: value.astype(key.type[len("tensor(") : -1]) for key, value in values})
    return time.perf_counter() - start


if __name__ == "__main__":
    torch.set_num_threads(THREADS)
    jobs: dict[str, Any] = {job.__name__: job for job in [train_classifier, train_embedder, convert, serve]}
    print(f"\n{jobs[sys.argv[1]](*sys.argv[2:])}")
