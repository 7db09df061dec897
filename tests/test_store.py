"""The corpus store: the same corpus as reading gives, in files, and safe to index."""

import json
import mmap
import multiprocessing
import os
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ppl_topics as pt
from ppl_topics import Corpus, InputError
from ppl_topics.cli import main
from ppl_topics.compute.workers import Workers
from ppl_topics.corpus.files import request
from ppl_topics.corpus.store import counting, mapped, opening, store_file
from ppl_topics.corpus.store import stored as stored_corpus

FIXTURE = Path(__file__).parent / "fixtures" / "store-1.ppc"
UNITS = ["the", "of", "and", "cats", "cat", "dogs", "walked", "new york", "café", "42", "<br>", "rooms", "sea", "fog"]


def records(size=120):
    rng = np.random.default_rng(0)
    texts = (
        " ".join([*rng.choice(UNITS, rng.integers(0, 9)), *["rare" + "x" * i] * (i % 7 == 1)]) for i in range(size)
    )
    rows = [{"id": f"{i:04}", "Body": text, "stars": i % 3} for i, text in enumerate(texts)]
    rows[100]["late"] = 1.5
    return rows


@pytest.fixture
def source(tmp_path, monkeypatch):
    """A file that takes many blocks of every kind."""
    monkeypatch.setattr(request, "PART_ROWS", 16)
    monkeypatch.setattr(counting, "_BLOCK", 400)
    monkeypatch.setattr(stored_corpus, "cores", lambda: 1)
    monkeypatch.setattr(mapped, "BLOCK", 50)
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records())))
    return tmp_path / "a.jsonl"


def in_a_file(array):
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(getattr(array, "obj", array), mmap.mmap)


def assert_same(stored, direct):
    def parts(corpus):
        matrix = corpus.counts.shape, corpus.counts.data, corpus.counts.indices, corpus.counts.indptr
        columns = {name: column.tolist() for name, column in corpus.columns.items()}
        rows = corpus.lengths, corpus.unknown, corpus.empty, corpus.labels, corpus.covariates, corpus.texts.tolist()
        return corpus.vocabulary, matrix, rows, columns, corpus.preprocessor, corpus.source_rows, corpus.sources

    np.testing.assert_equal(parts(stored), parts(direct))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"stem": True, "phrases": True, "max_words": 6},
        {"passages": 4, "keep_words": ["the"], "remove_boilerplate": True},
    ],
    ids=["plain", "stems", "passages"],
)
def test_a_store_and_all_that_is_made_from_it_equal_the_file_read_directly(source, options):
    Corpus.prepare(source, out := source.with_suffix(".ppc"), "body", threads=1, **options)
    roles = {"label": "stars", "covariates": {"stars": "category"}}
    stored, direct = Corpus.read(out, **roles), Corpus.read(source, "body", **roles, **options)
    other = Corpus.from_texts(direct.texts, lowercase=False, stem=True)
    for make in (
        lambda corpus: corpus,
        lambda corpus: corpus[::-1][5:],
        lambda corpus: corpus.split(0.4)[0],
        lambda corpus: corpus.split(0.4)[1],
        lambda corpus: corpus.with_vocabulary(["rarex", "sea", "absent", "dogs", "cat", "fog"]),
        lambda corpus: corpus[::-1].with_vocabulary(other.vocabulary, other.preprocessor),
    ):
        assert_same(made := make(stored), make(direct))
        assert in_a_file(made.counts.data) and in_a_file(made.counts.indices)
    assert_same(stored[[3]], direct[[3]])
    assert_same(pickle.loads(pickle.dumps(stored)), direct)
    assert (stored.texts[-1], stored[7:].texts[1]) == (direct.texts[-1], direct.texts[8])
    assert sorted(os.listdir(source.parent)) == ["a.jsonl", "a.ppc"]


def test_passages_are_cut_from_a_file_a_frame_or_a_store_with_their_labels_and_rows(tmp_path):
    (path := tmp_path / "a.csv").write_text("text,y\nCats purr. Dogs bark.,a\nFish swim.,b\n,c\n")
    Corpus.prepare(path, tmp_path / "a.ppc")
    for documents in pd.read_csv(path), path, tmp_path / "a.ppc":
        corpus = Corpus.read(documents, label="y", passages=2)
        assert (corpus.labels.tolist(), corpus.sources.tolist()) == (list("aabc"), [0, 0, 1, 2])
    assert corpus.source_rows.tolist() == [2, 2, 3, 4]


def test_processes_give_the_same_bytes_and_take_a_lambda(source):
    paths = [source.with_name(f"{threads}.ppc") for threads in (1, 2)]
    for threads, path in enumerate(paths, 1):
        corpus = Corpus.prepare(source, path, "body", threads=threads, tokenizer=lambda text: text.split())
    assert paths[0].read_bytes() == paths[1].read_bytes()
    assert_same(corpus, Corpus.read(source, "body", tokenizer=str.split))


@given(st.lists(st.none() | st.text(st.sampled_from("ab é\n\0\ud800"), max_size=9), min_size=1, max_size=6))
def test_any_texts(tmp_path_factory, texts):
    stored = Corpus.prepare(iter(texts), tmp_path_factory.getbasetemp() / "any.ppc")
    assert_same(stored, Corpus.from_texts(texts))


def test_more_entries_than_32_bits_reach(source, monkeypatch):
    monkeypatch.setattr(mapped, "NARROW", 10)
    stored = Corpus.prepare(source, source.with_suffix(".ppc"), "body", threads=1)
    assert stored.counts.indices.dtype == stored.counts.indptr.dtype == np.int64
    assert_same(stored.split()[1], Corpus.read(source, "body").split()[1])


def test_a_fit_reads_the_stores_own_pages_and_equals_one_from_memory(source):
    stored = Corpus.prepare(source, source.with_suffix(".ppc"), "body", threads=1)
    fits = [
        pt.fit("lda", corpus, pt.inference.Gibbs(sweeps=3), num_topics=2, threads=1)
        for corpus in (stored, Corpus.read(source, "body"))
    ]
    np.testing.assert_array_equal(fits[0].topic_word(), fits[1].topic_word())
    assert fits[1].prepare(stored.with_data(range(120))).counts.data is stored.counts.data
    assert stored.counts.data.flags.writeable  # or numba would compile each kernel again


def test_memory_does_not_grow_with_the_documents(tmp_path, monkeypatch):
    monkeypatch.setattr(request, "PART_ROWS", 200)
    monkeypatch.setattr(mapped, "BLOCK", 2000)

    def peak(size):
        (path := tmp_path / "a.csv").write_text("id,text\n" + "".join(f"{i},cats dogs mice\n" for i in range(size)))
        tracemalloc.start()
        try:
            assert Corpus.prepare(path, tmp_path / "a.ppc", threads=1, max_df=1.0).num_tokens == 3 * size
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    few, many = peak(10_000), peak(30_000)
    assert many - few < 20_000 * 6  # bytes; the counts alone take 44 a document


def test_a_failure_leaves_the_old_store_and_no_other_file_is_replaced(source):
    Corpus.prepare(["cats"], out := source.with_suffix(".ppc"))
    before = out.read_bytes()
    with source.open("a") as file:
        file.write("\n{oops")
    with pytest.raises(InputError, match="line 121"):
        Corpus.prepare(source, out, "body", threads=1)
    with pytest.raises(InputError, match="is not a store"):
        Corpus.prepare(source, source, "body")
    with pytest.raises(InputError, match="min_df does not apply"):
        Corpus.read(out, min_df=3)
    assert (out.read_bytes(), len(os.listdir(out.parent))) == (before, 2)


def test_a_store_of_the_first_format_opens():
    """The file is never regenerated."""
    corpus = Corpus.read(FIXTURE, label="stars")
    assert corpus.vocabulary == ["café", "cats", "dogs"]
    assert corpus.counts.toarray().tolist() == [[0, 2, 1], [0, 0, 0], [1, 0, 1], [1, 1, 0]]
    assert (corpus.labels.tolist(), corpus.columns["id"].tolist()) == ([5, None, 3, 4], ["007", "008", "009", "010"])
    assert (corpus.texts[2], corpus.unknown.tolist()) == ("The dogs of the café", [1, 0, 0, 0])


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_a_cut_or_altered_store_is_refused(tmp_path_factory, place, change):
    content = FIXTURE.read_bytes()
    at = int(place**3 * len(content))  # the arrays come first
    (path := tmp_path_factory.getbasetemp() / "bad.ppc").unlink(missing_ok=True)
    path.write_bytes(content[:at] + (bytes([content[at] ^ change]) + content[at + 1 :] if change % 2 else b""))
    with pytest.raises(InputError, match=r"damaged|newer"):
        Corpus.read(path)


@pytest.mark.parametrize(
    ("name", "place", "value"),
    [
        ("counts.indices", -1, 3),
        ("counts.indices", 0, -1),
        ("counts.indices", 0, 2),
        ("counts.indptr", 1, 99),
        ("counts.indptr", -1, 99),
        ("counts.data", 0, 0),
        ("counts.data", 0, 7),
        ("lengths", 1, 1),
        ("tokens.indices", 0, 99),
        ("tokens.indptr", 2, -1),
        ("texts.ends", 1, 10**9),
    ],
)
def test_checksums_that_match_do_not_let_bad_arrays_through(tmp_path, name, place, value):
    arrays, description = store_file.read_arrays(np.fromfile(FIXTURE, np.uint8), Workers(1))
    arrays[name][place] = value
    with (tmp_path / "bad.ppc").open("wb") as file:
        store_file.write_arrays(file, arrays, description)
    with pytest.raises(InputError, match="damaged"):
        Corpus.read(tmp_path / "bad.ppc")


def test_the_commands(source, monkeypatch, capsys):
    monkeypatch.chdir(source.parent)
    assert main(["prepare", "a.jsonl", "--out", "a.ppc", "--text", "body", "--threads", "1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["documents"] == 120
    assert main(["prepare", "a.jsonl", "--out", "a.ppc", "--text", "body"]) == 2
    options = ["--topics", "2", "--sweeps", "3", "--threads", "1", "--text", "body", "--label", "stars"]
    for name in "a.ppc", "a.jsonl":
        assert main(["fit", name, "--out", f"{name}.out", *options]) == 0
    assert Path("a.ppc.out/documents.csv").read_text() == Path("a.jsonl.out/documents.csv").read_text()


@pytest.mark.parametrize("copied", [True, False], ids=["small", "large"])
def test_a_store_that_is_written_over_while_in_use_gives_an_error(tmp_path, monkeypatch, copied):
    monkeypatch.setattr(opening, "MAX_COPIED", 2**30 * copied)
    corpus = Corpus.prepare(["cats dogs"] * 3000, path := tmp_path / "a.ppc", max_df=1.0)
    counts, labelled = corpus.counts, corpus.with_data(range(3000))
    path.write_bytes(FIXTURE.read_bytes())
    for use in (lambda: corpus.texts[0], labelled.split, lambda: pt.fit("lda", corpus, num_topics=2)):
        with pytest.raises(InputError, match="written over while it was in use"):
            use()
    assert not copied or counts.sum() == 6000  # what a running kernel holds is still whole


def test_a_store_that_is_touched_or_replaced_by_another_file_stays_in_use(tmp_path):
    corpus = Corpus.prepare(["cats dogs"], path := tmp_path / "a.ppc")
    os.utime(path, (0, 0))
    assert corpus.num_tokens == 2
    Corpus.prepare(["mice"], path)
    assert corpus.texts[0] == "cats dogs"


def prepare_in_many_blocks(path):
    request.PART_ROWS = 16
    return Corpus.prepare(path, path.with_suffix(".ppc"), "body", threads=2)


def test_prepare_in_a_pool(source):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert_same(pool.apply(prepare_in_many_blocks, [source]), Corpus.read(source, "body"))
