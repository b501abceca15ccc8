"""Tests downloads against local servers that imitate the Hugging Face hub and its network failures."""

import base64
import hashlib
import json
import shutil
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import peft
import pytest
import torch
from conftest import attempt, snug
from huggingface_hub import hf_hub_download, scan_cache_dir
from models import load, make_adapter, make_model
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer

NAME = "team/tiny"
COMMIT = "c0ffee" * 6 + "1234"
LATER_COMMIT = "decade" * 6 + "5678"
WEIGHTS = "model.safetensors"


def checksum(name, content):
    if name.endswith(".safetensors"):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class Handler(BaseHTTPRequestHandler):
    """Redirects weights to a second server. `hub.faults[method, file]` lists the failures of the next requests."""

    def log_message(self, *_):
        pass

    def answer(self, status, headers=(), body=b""):
        self.send_response(status)
        for key, value in ({"Content-Length": len(body)} | dict(headers)).items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def list_folder(self, repository, place):
        commit, folder = place.split("/")
        paths = [path for path in self.server.hub.snapshots[repository, commit] if path.startswith(folder + "/")]
        if not paths:
            return self.answer(404, {"X-Error-Code": "EntryNotFound"})
        return self.answer(200, body=json.dumps([{"type": "file", "path": path} for path in paths]).encode())

    def do_GET(self):
        hub, name = self.server.hub, self.path.rsplit("/", 1)[1]
        is_hub = self.server is hub.servers[0]
        hub.requests.append((self.command, name, is_hub, self.headers["Authorization"], self.headers["Range"]))
        if is_hub and hub.authorization and self.headers["Authorization"] != hub.authorization:
            return self.answer(401)
        if self.path.startswith("/api/models/"):
            return self.list_folder(*self.path.removeprefix("/api/models/").split("/tree/"))
        repository, _, rest = self.path[1:].partition("/resolve/")
        revision, name = rest.split("/", 1)
        if repository in ["old/tiny", "gpt2", "t5-small"]:
            return self.answer(307, {"Location": self.path.replace(repository, NAME, 1)})
        if repository not in hub.branches:
            return self.answer(404, {"X-Error-Code": "RepoNotFound"})
        commit = hub.branches[repository].get(unquote(revision), revision)
        if (repository, commit) not in hub.snapshots:
            return self.answer(404, {"X-Error-Code": "RevisionNotFound"})
        if name not in hub.snapshots[repository, commit]:
            return self.answer(404, {} if hub.is_mirror else {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        content = hub.snapshots[repository, commit][name]
        facts = {"X-Repo-Commit": commit, "ETag": f'"{checksum(name, content)}"'}
        if is_hub and name.endswith(".safetensors"):
            linked = {"X-Linked-Etag": facts.pop("ETag"), "X-Linked-Size": len(content)}
            return self.answer(302, facts | linked | {"Location": hub.address(1) + self.path})
        if hub.limited_until > time.monotonic():
            return self.answer(
                429, {"RateLimit": hub.limit, "RateLimit-Policy": '"fixed window";"resolvers";q=5;w=300'}
            )
        fault = (hub.faults.get((self.command, name)) or [None]).pop(0)
        if isinstance(fault, int):
            return self.answer(fault, {"Retry-After": 0})
        if isinstance(fault, dict):
            return self.answer(302, fault)
        first = int(self.headers["Range"][6:-1]) if self.headers["Range"] and fault != "whole" else 0
        body = bytes(len(content))[first:] if fault == "wrong" else content[first:]
        sent = body[: len(body) // 3] if fault == "cut" else body
        return self.answer(206 if first else 200, facts | {"Content-Length": len(body)}, sent)

    do_HEAD = do_GET


class Hub:
    def __init__(self):
        self.branches, self.snapshots, self.faults, self.requests = {}, {}, {}, []
        self.files, self.authorization, self.is_mirror, self.limit, self.limited_until = {}, None, False, None, 0
        self.servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
        for server in self.servers:
            server.hub = self
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def address(self, index):
        return f"http://127.0.0.1:{self.servers[index].server_port}"

    def publish(self, folder, name=NAME, branch="main", commit=COMMIT):
        self.files = {path.name: path.read_bytes() for path in folder.iterdir() if path.name != "manifest.json"}
        self.snapshots[name, commit] = self.files
        self.branches.setdefault(name, {})[branch] = commit

    def close(self):
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def downloads(self):
        return [request for request in self.requests if request[:3] == ("GET", WEIGHTS, False)]


@pytest.fixture
def hub(trained, tmp_path, monkeypatch):
    hub = Hub()
    hub.publish(trained)
    for name in ["HF_TOKEN", "HF_TOKEN_PATH", "HF_HUB_CACHE", "HF_HUB_OFFLINE"]:
        monkeypatch.delenv(name, raising=False)
    for name, value in {"HF_ENDPOINT": hub.address(0), "HF_HOME": tmp_path / "home", "no_proxy": "127.0.0.1"}.items():
        monkeypatch.setenv(name, str(value))
    yield hub
    hub.close()


@pytest.fixture(scope="module")
def retrained(trained, tmp_path_factory):
    """A model with the shape and tokenizer of `trained`, but other weights."""
    folder = shutil.copytree(trained, tmp_path_factory.mktemp("retrained") / "model")
    (folder / "manifest.json").unlink()
    weights = {name: tensor.flip(0) for name, tensor in load_file(folder / WEIGHTS).items()}
    save_file(weights, folder / WEIGHTS, {"format": "pt"})
    assert text_of(folder) != text_of(trained)
    return folder


@pytest.fixture
def tune(corpus, tmp_path):
    """Trains an adapter, and returns its folder."""
    data = tmp_path / "data.txt"
    data.write_text(corpus.read_text()[:5000])

    def tune(model, *options, steps=1, out="run"):
        options += ("--lora", 2, "--data", data, "--valid-share", 0, "--batch-tokens", 200, "--threads", 1)
        options += ("--schedule", "constant", "--warmup", 1, "--steps", steps)
        snug("train", "--model", model, *options, "--out", tmp_path / out)
        return tmp_path / out / "model"

    return tune


def edit_adapter(folder, **changes):
    path = folder / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def text_of(model):
    return snug("generate", "--model", model, "--prompt", "static", "--temperature", 0, "--max-tokens", 9)["text"]


def refusal(status, model=NAME):
    result = attempt("snug", "generate", "--model", model)
    assert result.returncode == status, result.stderr
    return result.stderr.decode()


def test_a_model_lands_in_the_standard_cache_and_is_not_asked_for_again(hub, trained, tmp_path):
    assert text_of(NAME) == text_of(trained)
    hub.requests.clear()
    assert text_of(NAME) == text_of(trained) and not hub.requests
    cache = scan_cache_dir(tmp_path / "home" / "hub")
    assert not cache.warnings and [repository.repo_id for repository in cache.repos] == [NAME]
    with open(hf_hub_download(NAME, WEIGHTS, cache_dir=tmp_path / "home" / "hub", local_files_only=True), "rb") as file:
        assert file.read() == hub.files[WEIGHTS]


def test_what_the_hubs_own_client_downloaded_is_used_offline(hub, trained, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "HF_HUB_OFFLINE" in refusal(2) and not hub.requests
    for name in ["config.json", "tokenizer.json", WEIGHTS]:
        hf_hub_download(NAME, name, cache_dir=tmp_path / "home" / "hub", endpoint=hub.address(0), token=False)
    hub.requests.clear()
    assert text_of(NAME) == text_of(trained) and not hub.requests


@pytest.mark.parametrize("names", [[], ["rag", "tool_use"]])
def test_named_templates_are_fetched_once_and_a_name_cannot_leave_their_folder(hub, tmp_path, names):
    hub.files["chat_template.jinja"] = b"default"
    hub.files |= {f"additional_chat_templates/{name}.jinja": name.encode() for name in names}
    hub.files |= {"additional_chat_templates/../../outside.jinja": b"outside"} if names else {}
    snug("export", "--model", NAME, "--out", tmp_path / "first")
    assert "outside.jinja" not in [request[1] for request in hub.requests]
    hub.requests.clear()
    snug("export", "--model", NAME, "--out", tmp_path / "second")
    assert not hub.requests and not scan_cache_dir(tmp_path / "home" / "hub").warnings
    expected = {name: name for name in ["default", *names]} if names else "default"
    assert AutoTokenizer.from_pretrained(tmp_path / "second").chat_template == expected


def test_a_plan_fetches_the_configuration_only(hub):
    assert snug("plan", "--model", NAME, "--lora", 2)["fits"]
    assert {request[1] for request in hub.requests} == {"config.json"}


def test_a_cut_download_goes_on_from_where_it_was(hub, trained):
    hub.faults["GET", WEIGHTS] = ["cut"] * 7
    assert text_of(NAME) == text_of(trained)
    ranges = [request[4] for request in hub.downloads()]
    assert ranges[:2] == [None, f"bytes={len(hub.files[WEIGHTS]) // 3}-"] and len(set(ranges)) == 8


def test_the_next_command_goes_on_too_even_if_the_server_sends_the_whole(hub, trained):
    hub.faults["GET", WEIGHTS] = ["cut"] + [503] * 5
    assert "status 503" in refusal(1)
    hub.faults["GET", WEIGHTS] = ["whole"]
    assert text_of(NAME) == text_of(trained)
    assert hub.downloads()[-1][4] == f"bytes={len(hub.files[WEIGHTS]) // 3}-"


def test_too_many_requests_are_tried_again(hub, trained):
    hub.faults = {("HEAD", "config.json"): [429, 429], ("GET", WEIGHTS): [429]}
    assert text_of(NAME) == text_of(trained) and not any(hub.faults.values())


@pytest.mark.parametrize("name", [WEIGHTS, "config.json"])
def test_a_file_with_a_wrong_checksum_is_not_kept(hub, trained, tmp_path, name):
    hub.faults["GET", name] = ["wrong", "wrong"]
    assert "checksum" in refusal(1)
    assert not list((tmp_path / "home" / "hub").glob(f"models*/blobs/{checksum(name, hub.files[name])}*"))
    assert text_of(NAME) == text_of(trained)


def test_the_token_opens_a_gated_model_and_goes_to_no_other_server(hub, trained, monkeypatch):
    hub.authorization = "Bearer secret"
    assert "set HF_TOKEN" in refusal(2)
    monkeypatch.setenv("HF_TOKEN", "other")
    assert "granted access" in refusal(2)
    monkeypatch.setenv("HF_TOKEN", "secret")
    assert text_of("old/tiny") == text_of(trained)
    assert hub.downloads() and all(request[3] is None for request in hub.requests if not request[2])


def test_a_model_that_is_missing_damaged_or_unknown_is_named_so(hub, tmp_path, monkeypatch):
    assert "status 404" in refusal(2, "team/absent")
    hub.files["pytorch_model.bin"] = hub.files.pop(WEIGHTS)
    assert "pytorch_model.bin: it is no file of PyTorch" in refusal(2)
    hub.requests.clear()
    monkeypatch.setenv("HF_HOME", str(tmp_path / "other"))
    hub.files["config.json"] = json.dumps({"model_type": "xlnet"}).encode()
    assert '"xlnet" is not supported' in refusal(2)
    assert not any(request[1].endswith(".bin") for request in hub.requests)


def test_shards_are_fetched_and_an_adapter_finds_its_base_there(hub, trained, tmp_path):
    base = make_model("qwen2", tmp_path / "base", trained, max_shard_size="200KB")
    adapter = make_adapter(base, tmp_path / "adapter")
    expected = text_of(adapter)
    hub.publish(base)
    edit_adapter(adapter, base_model_name_or_path=NAME)
    assert WEIGHTS not in hub.files and text_of(adapter) == expected


def test_an_adapter_names_its_base_and_commit_as_peft_does_and_keeps_to_them(hub, tune, retrained, tmp_path):
    adapter = tune(NAME)
    config = peft.PeftConfig.from_pretrained(adapter)
    assert (config.base_model_name_or_path, config.revision) == (NAME, COMMIT)
    expected = text_of(adapter)
    hub.publish(retrained, commit=LATER_COMMIT)
    shutil.rmtree(tmp_path / "home")
    assert text_of(NAME) == text_of(retrained) and text_of(adapter) == expected
    edit_adapter(adapter, revision=None)
    assert "has other weights than when" in refusal(2, adapter)
    edit_adapter(adapter, revision="gone")
    assert "has no branch, tag or commit gone" in refusal(2, adapter)


def test_the_revision_of_pefts_own_adapter_is_obeyed(hub, trained, retrained, tmp_path):
    adapter = make_adapter(retrained, tmp_path / "adapter")
    expected = text_of(adapter)
    hub.publish(retrained, branch="v2", commit=LATER_COMMIT)
    edit_adapter(adapter, base_model_name_or_path=NAME, revision="v2")
    assert text_of(adapter) == expected


def test_a_base_with_the_same_values_is_accepted_however_it_is_stored(trained, retrained, tune, tmp_path):
    base = shutil.copytree(retrained, tmp_path / "base")
    load(trained).to(torch.bfloat16).save_pretrained(base)
    adapter = tune(base)
    expected = text_of(adapter)
    model = load(base)
    (base / WEIGHTS).unlink()
    model.transformer.save_pretrained(base, max_shard_size="200KB")
    assert len(list(base.glob("*.safetensors"))) > 1 and text_of(adapter) == expected
    with torch.no_grad():
        model.transformer.h[2].ln_1.bias[5] += 0.01
    model.save_pretrained(base, max_shard_size="200KB")
    assert "has other weights than when" in refusal(2, adapter)


@pytest.mark.parametrize("revision", ["v2", "refs/pr/1", LATER_COMMIT])
def test_a_revision_is_a_branch_a_tag_or_a_commit(hub, trained, retrained, tmp_path, monkeypatch, revision):
    hub.publish(retrained, branch=revision, commit=LATER_COMMIT)
    assert text_of(f"{NAME}@{revision}") == text_of(retrained) and text_of(NAME) == text_of(trained)
    cached = hf_hub_download(NAME, WEIGHTS, revision=revision, cache_dir=tmp_path / "home/hub", local_files_only=True)
    assert LATER_COMMIT in cached
    assert "org/name@REVISION" in refusal(2, f"{NAME}@../../{revision}")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert text_of(f"{NAME}@{revision}") == text_of(retrained)


@pytest.mark.parametrize("branch", ["main", "dev"])
def test_a_run_keeps_its_model_and_tokenizer_when_their_branch_moves(hub, tune, trained, retrained, tmp_path, branch):
    name = NAME if branch == "main" else f"{NAME}@{branch}"
    hub.publish(trained, branch=branch)
    whole = tune(name, "--tokenizer", name, steps=3, out="whole")
    tune(name, "--tokenizer", name)
    assert (tmp_path / "run" / "run.yml").read_text().count(f': "{name}"\n') == 2
    hub.publish(retrained, branch=branch, commit=LATER_COMMIT)
    hub.files["tokenizer.json"] += b"\n"
    shutil.rmtree(tmp_path / "home")
    assert text_of(name) == text_of(retrained)
    snug("train", tmp_path / "run", "--steps", 2)
    parts = tune(name, "--tokenizer", name, steps=3)
    assert (parts / "adapter_model.safetensors").read_bytes() == (whole / "adapter_model.safetensors").read_bytes()


def test_a_mirrors_bare_404_is_asked_again_and_does_not_hinder_working_offline(hub, trained, tmp_path, monkeypatch):
    hub.is_mirror = True
    hub.faults["HEAD", "tokenizer_config.json"] = [404]
    expected = text_of(trained)
    assert text_of(NAME) == expected and not list(tmp_path.glob("home/hub/*/.no_exist"))
    assert text_of(NAME) == expected and list(tmp_path.glob("home/hub/*/snapshots/*/tokenizer_config.json"))
    hub.close()
    assert text_of(NAME) == expected
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert text_of(NAME) == expected


@pytest.mark.parametrize("is_declared", [True, False])
def test_an_adapter_that_peft_downloaded_works_with_no_hub(hub, trained, tmp_path, monkeypatch, is_declared):
    adapter = make_adapter(trained, tmp_path / "adapter")
    expected = text_of(adapter)
    edit_adapter(adapter, base_model_name_or_path=NAME)
    hub.publish(adapter, "team/adapter")
    wanted = [(NAME, name) for name in ["config.json", "tokenizer.json", WEIGHTS]]
    wanted += [("team/adapter", name) for name in ["adapter_config.json", "adapter_model.safetensors"]]
    for repository, name in wanted:
        hf_hub_download(repository, name, cache_dir=tmp_path / "home" / "hub", endpoint=hub.address(0), token=False)
    hub.close()
    monkeypatch.setenv("HF_HUB_OFFLINE", str(int(is_declared)))
    assert text_of("team/adapter") == expected
    next(tmp_path.glob(f"home/hub/*/snapshots/*/{WEIGHTS}")).unlink()
    assert f"{WEIGHTS} of {NAME} is not in" in refusal(2 if is_declared else 1, "team/adapter")


def test_a_used_up_quota_is_waited_out_and_a_very_long_wait_is_named(hub):
    hub.limit, hub.limited_until = '"api";r=7;t=9000, "resolvers";r=0;t=3600', float("inf")
    assert "a wait of 1h 00m" in refusal(1) and len(hub.requests) == 1
    hub.requests.clear()
    hub.limit, hub.limited_until = '"api";r=7;t=9000, "resolvers";r=0;t=1', time.monotonic() + 1.9
    assert snug("plan", "--model", NAME)["fits"]
    assert [request[0] for request in hub.requests].count("HEAD") <= 2


@pytest.mark.parametrize(("name", "organisation"), [("gpt2", "openai-community"), ("t5-small", "google-t5")])
def test_the_oldest_models_need_no_organisation(hub, tune, trained, tmp_path, monkeypatch, name, organisation):
    monkeypatch.chdir(tmp_path)
    assert "is not a folder" in refusal(2, "gpt3") and not hub.requests
    assert text_of(name) == text_of(trained)
    cache = tmp_path / "home" / "hub"
    assert [repository.repo_id for repository in scan_cache_dir(cache).repos] == [name]
    (cache / f"models--{name}").rename(cache / f"models--{organisation}--{name}")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    adapter = tune(name, out=name)
    snug("train", name, "--steps", 2)
    assert text_of(adapter)


def test_the_token_file_and_the_cache_are_found_through_a_tilde_or_a_variable(hub, tmp_path, monkeypatch):
    hub.authorization = "Bearer secret"
    (tmp_path / "key").write_text("secret\n")
    monkeypatch.chdir(tmp_path)
    for name, value in {"HOME": str(tmp_path), "HF_HOME": "~/hf", "HF_TOKEN_PATH": "~/key"}.items():
        monkeypatch.setenv(name, value)
    assert snug("plan", "--model", NAME)["fits"] and (tmp_path / "hf/hub/models--team--tiny").is_dir()
    monkeypatch.setenv("HF_HUB_CACHE", "${HOME}/other")
    assert snug("plan", "--model", NAME)["fits"] and (tmp_path / "other/models--team--tiny").is_dir()


def test_the_endpoints_password_is_sent_to_it_alone_and_is_never_printed_or_stored(hub, tune, tmp_path, monkeypatch):
    hub.authorization = "Basic " + base64.b64encode(b"me:hunter2@").decode()
    monkeypatch.setenv("HF_ENDPOINT", hub.address(0).replace("//", "//me:hunter2%40@"))
    hub.faults["HEAD", "config.json"] = [503] * 5 + [
        {"Location": hub.address(1).replace("http://", "ftp://me:hunter2@")}
    ]
    messages = refusal(1) + refusal(1) + refusal(2, "team/absent")
    assert hub.address(0) in messages and "will not fetch" in messages
    tune("old/tiny")
    assert hub.downloads() and all(request[3] is None for request in hub.requests if not request[2])
    monkeypatch.setenv("HF_ENDPOINT", hub.address(0).replace("http://", "me:hunter2/@"))
    assert "hunter2" not in messages + refusal(1, "team/other")
    assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_proxys_password_is_never_printed(hub, monkeypatch):
    hub.authorization = "Bearer secret"
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.delenv("NO_PROXY", raising=False)
    monkeypatch.setenv("http_proxy", hub.address(0).replace("//", "//me:hunter2@"))
    monkeypatch.setenv("HF_ENDPOINT", hub.address(1))
    message = refusal(2)
    assert "status 401" in message and "hunter2" not in message
