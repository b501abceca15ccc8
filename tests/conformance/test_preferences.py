"""DPO, against TRL's DPOTrainer."""

import math

import datasets
import pytest
import transformers
import trl
from conftest import json_lines, metrics, snug
from encoders import first_is_quick, make_model, sentences, write_records

TEMPLATE = "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}"
TEMPLATE += "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
ROWS = list(zip(sentences(6), sentences(6, seed=1), sentences(6, seed=2), strict=True))


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


LAYOUTS = {
    "texts": lambda p, c, r: {"prompt": p, "chosen": " " + c, "rejected": " " + r},
    "implicit texts": lambda p, c, r: {"chosen": f"{p} my {c}", "rejected": f"{p} fee {r}"},
    "messages": lambda p, c, r: {"prompt": [user(p)], "chosen": [assistant(c)], "rejected": [assistant(r)]},
    "implicit messages": lambda p, c, r: {"chosen": [user(p), assistant(c)], "rejected": [user(p), assistant(r)]},
}
SAME_AS_MESSAGES = {
    "alpaca": lambda p, c, r: {"instruction": p, "input": "", "chosen": c, "rejected": r},
    "sharegpt": lambda p, c, r: {
        "conversations": [{"from": "human", "value": p}],
        "chosen": {"from": "gpt", "value": c},
        "rejected": {"from": "gpt", "value": r},
    },
    "orca": lambda p, c, r: {"system": "", "question": p, "chosen": c, "rejected": r},
    "ultrafeedback": lambda p, c, r: (
        LAYOUTS["implicit messages"](p, c, r) | {"prompt": p, "messages": [user(p), assistant(c)]}
    ),
    "openai": lambda p, c, r: {
        "input": {"messages": [user(p)]},
        "preferred_output": [assistant(c)],
        "non_preferred_output": [assistant(r)],
    },
}


def make_decoder(folder, has_template):
    model, tokenizer = make_model("llama", transformers.AutoModelForCausalLM, folder, bos_token_id=0, eos_token_id=2)
    tokenizer.chat_template = TEMPLATE if has_template else None
    tokenizer.save_pretrained(folder)
    return model, tokenizer


@pytest.mark.parametrize("layout", first_is_quick(LAYOUTS))
def test_the_curve_and_the_weights_are_those_of_trl(layout, tmp_path):
    model, tokenizer = make_decoder(tmp_path / "m", "messages" in layout)
    records = [LAYOUTS[layout](*row) for row in ROWS]
    options = [
        "--optimizer",
        "sgd",
        "--learning-rate",
        0.02,
        "--schedule",
        "constant",
        "--warmup",
        0,
        "--steps",
        6,
        "--dpo-beta",
        0.2,
    ]
    data = write_records(tmp_path / "d.jsonl", records)
    snug(
        "train",
        "--model",
        tmp_path / "m",
        "--data",
        data,
        "--out",
        tmp_path / "r",
        "--valid-share",
        0,
        "--context",
        100,
        "--micro-batch-tokens",
        100,
        *options,
    )
    config = trl.DPOConfig(
        tmp_path / "trl",
        optim="sgd",
        learning_rate=0.02,
        lr_scheduler_type="constant",
        max_steps=6,
        beta=0.2,
        per_device_train_batch_size=6,
        logging_steps=1,
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
    )
    reference = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "m")
    trainer = trl.DPOTrainer(
        model, reference, config, train_dataset=datasets.Dataset.from_list(records), processing_class=tokenizer
    )
    trainer.train()
    ours, theirs = metrics(tmp_path / "r", "step"), trainer.state.log_history[:6]
    assert ours[0]["loss"] == pytest.approx(math.log(2), abs=1e-8)
    assert ours[-1]["loss"] < 0.5
    for key, their_key in [("loss", "loss"), ("grad_norm", "grad_norm"), ("reward_margin", "rewards/margins")]:
        assert [line[key] for line in ours] == pytest.approx([line[their_key] for line in theirs], rel=1e-3, abs=1e-4)
    assert ours[-1]["reward_accuracy"] == pytest.approx(theirs[-1]["rewards/accuracies"])
    trained = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "r/model").state_dict()
    assert max((trained[name] - weight).abs().max() for name, weight in model.state_dict().items()) < 1e-5


def test_the_layouts_of_other_tools_give_the_examples_of_trls_messages(tmp_path):
    make_decoder(tmp_path / "m", True)

    def examples(layout):
        data = write_records(tmp_path / "d.jsonl", [layout(*row) for row in ROWS])
        return [
            (each["ids"], each["mask"])
            for each in json_lines("peek", "--model", tmp_path / "m", "--data", data, "--all")
        ]

    expected = examples(LAYOUTS["messages"])
    assert len(expected) == 2 * len(ROWS)
    for name, layout in SAME_AS_MESSAGES.items():
        assert examples(layout) == expected, name
