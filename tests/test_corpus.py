import csv
import gzip
import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from ppl_topics import Corpus, InputError
from ppl_topics.corpus import Preprocessor
from ppl_topics.corpus.batch import Batches

TEXTS = ["Cats chase mice; cats nap.", "", "The and of", 'Dogs, "loyal" dogs, chase cats', "Café naïve"]
token_lists = st.lists(st.lists(st.sampled_from("abcdefg"), max_size=8), min_size=1, max_size=12)


def bags(corpus):
    return [{corpus.vocabulary[i]: n for i, n in zip(row.indices, row.data, strict=True)} for row in corpus.counts]


def test_emptied_documents_keep_their_rows_and_are_flagged():
    corpus = Corpus.from_texts([*TEXTS, None, float("nan"), pd.NA])
    assert bags(corpus)[0] == {"cats": 2, "chase": 1, "mice": 1, "nap": 1}
    assert corpus.empty.tolist() == [False, True, True, False, False, True, True, True]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("cafe\u0301 CAFÉ", ["café", "café"]),
        ("Привет, МИР! İstanbul", ["привет", "мир", "istanbul"]),
        ("ﬁnal hy\u00adphen ＷＩＤＥ Acme™", ["final", "hyphen", "wide", "acme"]),
        ("dog’s bone_yard—end", ["dog", "s", "bone", "yard", "end"]),
        ("می\u200cخواهم", ["می\u200cخواهم"]),
    ],
)
def test_tokens_in_any_script(text, words):
    assert Preprocessor().tokenize(text) == words


def test_counts_equal_scikit_learns():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcde"), 3)) for _ in range(60)]
    texts = [" ".join(rng.choice(words, rng.integers(1, 30))) for _ in range(50)]
    peer = CountVectorizer(min_df=9, max_df=0.3)
    counts = peer.fit_transform(texts)
    corpus = Corpus.from_texts(texts, stop_words=None, min_df=9, max_df=0.3)
    assert corpus.vocabulary == list(peer.get_feature_names_out())
    assert (corpus.counts != counts).nnz == 0


def test_options():
    texts = ["Don't feed 42 B12 cats cats", "feed Dogs"]
    assert Corpus.from_texts(texts, stop_words=["DON'T", "Feed"]).vocabulary == ["b12", "cats", "dogs"]
    assert Corpus.from_texts(texts, max_words=2).vocabulary == ["cats", "feed"]
    assert {"42", "B12", "Dogs"} < set(Corpus.from_texts(texts, keep_numbers=True, lowercase=False).vocabulary)


@given(token_lists)
def test_token_lists_are_counted_exactly(documents):
    assert bags(Corpus.from_tokens(documents)) == [dict(Counter(tokens)) for tokens in documents]


@given(token_lists, st.permutations("aceXY"))
def test_mapping_is_by_word_and_counts_the_unknown(documents, vocabulary):
    mapped = Corpus.from_tokens(documents, min_df=3).with_vocabulary(vocabulary)
    assert bags(mapped) == [dict(Counter(t for t in tokens if t in vocabulary)) for tokens in documents]
    assert mapped.unknown.tolist() == [sum(t not in vocabulary for t in tokens) for tokens in documents]
    assert mapped.counts.has_sorted_indices


@given(st.lists(st.text(), max_size=6))
def test_any_texts_give_a_row_each(texts):
    corpus = Corpus.from_texts(texts)
    assert corpus.counts.shape == (len(texts), len(corpus.vocabulary))


def test_a_split_takes_its_vocabulary_from_the_training_documents():
    corpus = Corpus.from_texts(["apple pear", "apple plum", "secret secret pear"], ["a", "b", "c"])
    train, test = corpus.split(np.array([False, False, True]))
    assert train.vocabulary == test.vocabulary == ["apple", "pear", "plum"]
    assert (test.labels.tolist(), test.unknown.tolist()) == (["c"], [2])


def test_a_random_split_is_seeded_and_loses_no_row():
    corpus = Corpus.from_tokens([["a"]] * 50, range(50), covariates=np.arange(50))
    train, test = corpus.split(0.2, seed=3)
    assert sorted([*train.labels, *test.labels]) == list(range(50))
    assert test.labels.tolist() == test.covariates[:, 0].tolist() == corpus.split(0.2, seed=3)[1].labels.tolist()
    assert len(test) == 10


@pytest.mark.parametrize("bad", [-1, 0.5, np.nan, np.inf, 2.0**31])
def test_bad_counts_are_refused_with_their_place(bad):
    with pytest.raises(InputError, match="row 1, column 0"):
        Corpus.from_counts(sparse.csr_matrix([[1, 0], [bad, 2]]), ["a", "b"])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Corpus.from_texts("one string"), "must be a list"),
        (lambda: Corpus.from_texts(["a", b"b"]), "document 1"),
        (lambda: Corpus.from_texts(["a"], [1, 2]), "1 documents but 2 labels"),
        (lambda: Corpus.from_texts(["a"], stop_words="klingon"), "english"),
        (lambda: Corpus.from_texts(["a"], min_df=2.5), "min_df"),
        (lambda: Corpus.from_tokens(["not split"]), "document 0"),
        (lambda: Corpus.from_tokens([[1]]), "strings"),
        (lambda: Corpus.from_counts([[1, 2]], ["a"]), "2 columns"),
        (lambda: Corpus.from_counts([[1, 2]], ["a", "a"]), "'a' 2 times"),
        (lambda: Corpus.from_counts([[1]], ["a"], covariates=[np.nan]), "not finite"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_a_huge_sparse_matrix_stays_sparse_and_the_callers_is_untouched():
    matrix = sparse.coo_matrix(([1, 2], ([0, 0], [5, 5])), shape=(10**6, 10**5))
    corpus = Corpus.from_counts(matrix, map(str, range(10**5)))
    assert (corpus.counts[0, 5], corpus.counts.nnz, matrix.nnz) == (3, 1, 2)


def write(path, texts, labels):
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt", encoding="utf-8-sig", newline="") as file:
        if ".jsonl" in path.suffixes:
            file.writelines(json.dumps({"Body": t, "stars": n}) + "\r\n" for t, n in zip(texts, labels, strict=True))
        elif ".txt" in path.suffixes:
            file.writelines(f"{text}\r\n" for text in texts)
        else:
            writer = csv.writer(file, delimiter="\t" if ".tsv" in path.suffixes else ",")
            writer.writerows([("Body", "stars"), *zip(texts, labels, strict=True)])


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".txt", ".csv.gz", ".jsonl.gz", ".txt.gz"])
def test_every_kind_of_file_gives_the_same_corpus(tmp_path, suffix):
    path, labels = tmp_path / f"reviews{suffix}", [5, 1, None, 2, 3]
    write(path, TEXTS, labels)
    corpus = Corpus.read(path) if ".txt" in suffix else Corpus.read(path, text="body", label="stars")
    assert bags(corpus) == bags(Corpus.from_texts(TEXTS))
    assert ".txt" in suffix or corpus.labels.tolist() == labels


@given(st.lists(st.text(st.sampled_from('ab ,"\n\t;é'), max_size=12), min_size=1, max_size=6))
def test_any_cells_survive_csv(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("csv") / "a.csv"
    write(path, texts, range(len(texts)))
    corpus = Corpus.read(path, "Body", "stars")
    assert (bags(corpus), corpus.labels.tolist()) == (bags(Corpus.from_texts(texts)), list(range(len(texts))))


@pytest.mark.parametrize("mark", [";", "\t"])
def test_csv_with_another_separator(tmp_path, mark):
    (path := tmp_path / "a.csv").write_text(f"id{mark}text\n1{mark}clean, quiet\n", encoding="utf-8-sig")
    corpus = Corpus.read(path)
    assert (corpus.vocabulary, list(corpus.columns)) == (["clean", "quiet"], ["id"])


def test_cells_are_not_reinterpreted(tmp_path):
    (path := tmp_path / "a.csv").write_text("id,text,code\n007,null,01\n008,NA,02\n")
    corpus = Corpus.read(path, label="code")
    assert (corpus.vocabulary, corpus.labels.tolist()) == (["na", "null"], ["01", "02"])
    assert corpus.columns["id"].tolist() == ["007", "008"]


def test_a_blank_line_in_one_column_is_a_document(tmp_path):
    (path := tmp_path / "a.csv").write_text("answer\ngood food\n\nslow service\n")
    assert Corpus.read(path).empty.tolist() == [False, True, False]


def test_a_folder(tmp_path):
    for name, text in {"pets/b.txt": "cats", "food/a.md": "rice", ".git/HEAD": "ref", "pets/c.png": "x"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    corpus = Corpus.read(tmp_path, label="folder")
    assert (bags(corpus), corpus.labels.tolist()) == ([{"rice": 1}, {"cats": 1}], ["food", "pets"])
    assert corpus.columns["file"].tolist() == ["food/a.md", "pets/b.txt"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"id,body\n1,x\n", "'id', 'body'"),
        ("a.csv", b"id,text\n1,one, two\n", "line 2"),
        ("a.csv", b'id,text\n1,"open\n2,b\n', "well-formed"),
        ("a.csv", b"text,text\na,b\n", r"'text \(1\)', 'text \(2\)'"),
        ("a.csv", b"text\n", "no documents"),
        ("a.csv", "text\nGrüße aus Köln, schön\n".encode() + b"caf\xe9\n", "damaged, or mixes encodings"),
        ("a.csv.gz", gzip.compress(b"text\nabc\n", mtime=0)[:-9], "cannot be read"),
        ("a.jsonl", b'{"text": "a"}\n{oops\n', "line 2"),
        ("a.pdf", b"%PDF", "no kind of file"),
    ],
)
def test_bad_files_are_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        Corpus.read(tmp_path / name)


@given(token_lists, st.integers(1, 5))
def test_shuffled_batches_hold_each_document_once(documents, size):
    corpus = Corpus.from_tokens(documents)
    batches = list(Batches(corpus.counts, np.arange(len(corpus))).shuffled(size, np.random.default_rng(0)))
    order = np.concatenate([batch.labels for batch in batches])
    assert sorted(order) == list(range(len(corpus)))
    assert max(batch.size for batch in batches) <= size
    np.testing.assert_array_equal(np.vstack([b.counts.to_dense() for b in batches]), corpus.counts.toarray()[order])
