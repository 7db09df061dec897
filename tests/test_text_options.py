"""Every option of `from_texts` can be given to the commands."""

import dataclasses
import inspect

import pytest

import ppl_topics as pt
from ppl_topics.cli import main, options

FIT = "fit a.csv --topics 2 --sweeps 3 --threads 1 --quiet --out"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [f"The Cats saw {name} in 1984. Sent from my telephone.\n" for name in ("Ann", "Bo", "Cy", "Di", "Ed")]
    (tmp_path / "a.csv").write_text("text\n" + "".join(rows))


def test_no_option_is_missing():
    offered = {field.name for group in (options.Source, options.Words) for field in dataclasses.fields(group)}
    assert set(inspect.signature(pt.Corpus.from_texts).parameters) - offered == {"texts", "labels"}


def test_the_options_take_effect_and_another_fit_can_borrow_them():
    given = "--no-lowercase --keep-numbers --remove-boilerplate --stop-words saw,in,The --keep-words Bo --min-df 2"
    assert main(f"{FIT} one {given} --max-words 0".split()) == 0
    assert main(f"{FIT} two --preprocessor one --min-df 2".split()) == 0
    assert pt.load("one/model.ppt").vocabulary == pt.load("two/model.ppt").vocabulary == ["1984", "Bo", "Cats"]


def test_a_tokenizer_by_name(capsys):
    assert main(f"{FIT} out --tokenizer shlex:split".split()) == 0
    assert "telephone." in pt.load("out/model.ppt").vocabulary
    assert main(["transform", "out", "a.csv"]) != 0 and "--tokenizer" in capsys.readouterr().err
    assert main(["transform", "out", "a.csv", "--tokenizer", "shlex:split", "--passages", "5"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 11


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("--tokenizer shlex:nothing", "cannot be imported"),
        ("--keep-words words.txt", "there is no file"),
        ("--preprocessor out --stem", "--stem would have no effect"),
        ("--passages 0", "passages must be a whole number"),
    ],
)
def test_mistakes_are_named(capsys, given, message):
    assert main(f"{FIT} out {given}".split()) != 0
    assert message in capsys.readouterr().err
