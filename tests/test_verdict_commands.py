"""The commands that a verdict names."""

import shlex
from pathlib import Path

import numpy as np
import pytest

import ppl_topics as pt
from ppl_topics.cli import main
from ppl_topics.cli.workbench_commands import _as_command
from ppl_topics.diagnostics import advice


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    rng, themes = np.random.default_rng(0), ["cat dog leash collar kitten puppy", "rice bean soup bread onion garlic"]
    rows = [f"{' '.join(rng.choice(themes[i % 2].split(), 12))},{'ab'[i % 2]}" for i in range(40)]
    (tmp_path / "in.csv").write_text("\n".join(["text,group", *rows]))
    monkeypatch.chdir(tmp_path)
    return lambda command: (main(shlex.split(command)), *capsys.readouterr())


def test_the_command_that_diagnose_prints_leads_to_two_yeses(run):
    run("fit in.csv --topics 2 --chains 2 --sweeps 100 --set alpha=0.1 --set eta=0.1 --out 'first try'")
    code, text, _ = run("diagnose 'first try' in.csv --strict")
    command = text.split("run: ppl-topics ")[1].split(", with the options")[0]
    assert code == 3 and run(command)[0] == 0
    assert run("diagnose FOLDER in.csv --strict")[0] == 0
    first, longer = (pt.load(f"{name}/model.ppt").trace["log_joint"] for name in ("first try", "FOLDER"))
    np.testing.assert_array_equal(longer[:, : first.shape[1]], first)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (advice.RESIZE, "or --topics, and with: --model lda"),
        (advice.DEFAULTS, "without the engine's settings"),
        (advice.WITH_DOCUMENTS, "diagnose results DOCUMENTS"),
        (advice.fewer_topics(8), "--model lda --topics 4 --engine gibbs --set chains=4 --set until=all"),
        (advice.refit("NUTS(300, chains=4)"), "--engine nuts --set draws=300 --set chains=4"),
        ("fit.refit(corpus, pt.inference.Gibbs(400))", "refit results DOCUMENTS --sweeps 400"),
        ("pt.extend(fit, restart=True, corpus=corpus)", "extend results DOCUMENTS --restart --out"),
    ],
)
def test_each_kind_of_call_has_its_command(call, words):
    assert words in _as_command(call, Path("results"), None)
    assert _as_command(advice.OTHER_DOCUMENTS, Path("results"), None) is None


def test_compare_gives_each_model_the_settings_that_it_has(run):
    command = "compare in.csv --model lda,dmr --topics 2 --sweeps 8 --seeds 1 --quiet"
    assert run(f"{command} --prevalence group")[0] == 0
    assert "no setting" in run(f"{command} --set colour=red")[2]
