"""A run as other programs show it: its event files in TensorBoard, and its report in a browser."""

import html
import json
import re
import shutil
import subprocess

import pytest
from conftest import metrics, run, snug, write_lines
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

SHAPE = ["--layers", 1, "--width", 16, "--heads", 1, "--context", 48, "--vocab-size", 300]
HOSTILE = "</td><script>document.title='x'</script><img src=a>"


def test_tensorboard_reads_the_metrics_and_forgets_updates_that_were_made_again(tmp_path, corpus):
    command = ["train", "--arch", "gpt-tiny", *SHAPE, "--data", corpus, "--out", tmp_path, "--eval-every", 100]
    snug(*command, "--steps", 200, "--save-every", 100)
    shutil.rmtree(tmp_path / "checkpoints" / "step-000000200")
    snug(*command, "--steps", 300, "--learning-rate", 0.001)
    events = EventAccumulator(str(tmp_path / "tensorboard"), size_guidance={"tensors": 0}).Reload()
    for tag, event, key in [
        ("train/loss", "step", "loss"),
        ("train/learning_rate", "step", "learning_rate"),
        ("train/grad_norm", "step", "grad_norm"),
        ("validation/loss", "eval", "loss"),
    ]:
        read = [(each.step, make_ndarray(each.tensor_proto).item()) for each in events.Tensors(tag)]
        assert read == [(line["step"], pytest.approx(line[key], rel=1e-6)) for line in metrics(tmp_path, event)]
    assert len(events.Tensors("train/tokens_per_second")) == 300


# It runs in a page around the report, since the report's own policy forbids scripts.
INSPECTOR = """<iframe src="report.html" width="1200" height="900"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document;
  const shown = () => [...page.querySelectorAll("svg")].filter(chart => chart.getBoundingClientRect().width > 0);
  const before = shown().map(chart => chart.ariaLabel);
  page.querySelector("label[for=tokens]").click();
  const fits = chart => [...chart.querySelectorAll("text, polyline")].every(part => {
    const box = part.getBBox(), view = chart.viewBox.baseVal;
    return box.x >= 0 && box.y >= 0 && box.x + box.width <= view.width && box.y + box.height <= view.height;
  });
  document.querySelector("pre").textContent = JSON.stringify({
    before, after: shown().map(chart => chart.ariaLabel), fit: shown().every(fits), title: page.title,
    active: page.querySelectorAll("script, img, link, a, iframe").length, text: page.body.innerText,
    loaded: frames[0].performance.getEntriesByType("resource").length,
  });
};
</script>"""


@pytest.mark.full
def test_a_browser_draws_the_charts_and_shows_hostile_text_as_text(tmp_path):
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed; make check-full installs it")
    lines = write_lines(tmp_path / "a.txt", [f"{HOSTILE} {i}" for i in range(50)])
    pairs = ["--source", lines, "--target", lines, "--valid-source", lines, "--valid-target", lines]
    runs = [tmp_path / "<b>one", tmp_path / "two"]
    for seed, out in enumerate(runs):
        snug("train", "--arch", "transformer-tiny", *SHAPE, *pairs, "--steps", 20, "--seed", seed, "--out", out)
    run("snug", "report", *runs, "--out", tmp_path / "report.html")
    (tmp_path / "inspector.html").write_text(INSPECTOR)
    browser = ["chromium", "--headless", "--no-sandbox", "--allow-file-access-from-files", "--dump-dom"]
    browser += ["--disable-background-networking", f"--user-data-dir={tmp_path}/profile"]
    dom = subprocess.run([*browser, f"file://{tmp_path}/inspector.html"], capture_output=True, text=True, check=True)
    seen = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom.stdout, re.DOTALL)[1]))
    titles = ["Training loss", "Validation loss", "BLEU", "chrF", "Tokens per second", "Learning rate", "Gradient norm"]
    assert seen["before"] == [f"{title} by updates" for title in titles]
    assert seen["after"] == [f"{title} by tokens" for title in titles]
    assert (seen["fit"], seen["title"], seen["active"], seen["loaded"]) == (True, "2 runs", 0, 0)
    assert f"{HOSTILE} 0" in seen["text"] and "<b>one" in seen["text"]
