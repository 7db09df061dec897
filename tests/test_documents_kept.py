"""No document is lost or changed in silence, by `read` or by `prepare`."""

import json
import os
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppl_topics import Corpus, InputError
from ppl_topics.cli import main
from ppl_topics.models.parts.pretrained import word_vectors
from tests.saving import as_csv, as_xlsx, read, read_both_ways, save

CASES = Path(__file__).parent / "cases" / "files"
THREE = ["The room was quiet and clean", "Breakfast was cold and staff rude", "Great location near the station"]


@pytest.mark.parametrize(
    ("name", "text", "texts", "rows", "said"),
    [
        ("last-rows-average.csv", None, [*THREE, "Average", "Average!", "average"], [2, 3, 4, 5, 6, 7], None),
        ("names-after-blank-row.csv", None, [*THREE, "", ""], [2, 3, 4, 6, 7], "blank: row 5"),
        ("first-row-deleted.csv", None, ["[deleted]", *THREE], [2, 3, 4, 5], None),
        ("no-header.csv", None, THREE[1:], [2, 3], f"{THREE[0]!r}, was taken as the header"),
        ("title-is-column-name.xlsx", "Comments", THREE, [4, 5, 6], "row 1 'Comments'"),
        ("stray-quotes.tsv", None, ['"Great hotel', "Bad food", 'The TV was 32"', "fine"], [2, 3, 4, 5], "quotes"),
        ("two-headers.csv", None, THREE, [3, 4, 5], "Open-Ended Response"),
        ("two-headers.xlsx", "Q1", THREE, [3, 4, 5], "What did you think of your stay?"),
        ("key-case.jsonl", None, ["aa bb", "cc dd"], [1, 2], "'Text' was read as 'text'"),
        ("pandas.json", None, THREE, [1, 2, 3], None),
        ("wrapped.json", None, THREE, [1, 2, 3], None),
        (
            "one-column-semicolons.csv",
            None,
            ["Hello, my friend", "Good; day | x", "plain; ok | y", "more; ok | z"],
            [2, 3, 4, 5],
            "'comment', was taken as the header",
        ),
    ],
)
def test_the_documents_their_rows_and_what_was_passed_over(name, text, texts, rows, said):
    corpus = read_both_ways(CASES / name, text)
    assert (corpus.texts.tolist(), corpus.source_rows.tolist()) == (texts, rows)
    assert [said in note for note in corpus.skipped] == [True] * bool(said)


@pytest.mark.parametrize(
    ("name", "label", "message"),
    [
        ("cell-called-text.csv", None, "no column 'text'.*'id', 'type', 'body'"),
        ("unquoted-newline.csv", None, "line 2.*line break"),
        ("thousands.csv", "v", "could be 1.2 or 1200"),
        ("web-of-science-tabs.txt", None, "name the text column, one of 'PT'"),
    ],
)
def test_a_guess_that_could_change_the_data_is_refused(name, label, message):
    with pytest.raises(InputError, match=message):
        read_both_ways(CASES / name, label=label)


def test_codes_choices_and_prices():
    assert read_both_ways(CASES / "codes.csv", label="v").labels.tolist() == ["1.1", "1.10", "1.2", "2.0"]
    assert read_both_ways(CASES / "multiple-choice.csv", label="v").labels.tolist() == ["1,2", "3", "2,4", "1"]
    assert read_both_ways(CASES / "money.csv", covariates=["v"]).covariates.tolist() == [[12], [13.5], [100], [7]]


AWKWARD = ["Average", "(none)", "Total", "total:", "[deleted]", "text", "id", "-", "N/A", "# 1", "sep=;", "4", "Mean"]
CELLS = st.sampled_from(AWKWARD) | st.text(st.sampled_from('ab 1,"\n;|é'), max_size=8)


@settings(max_examples=80)
@given(
    rows=st.lists(st.tuples(CELLS.filter(str.strip) | st.just(""), CELLS), min_size=1, max_size=7),
    columns=st.sampled_from([1, 2, 3]).flatmap(lambda size: st.permutations(["text", "id", "note"][:size])),
    title=st.sampled_from([[], [["Our survey"], []], [["Text"], []]]),
    kind=st.sampled_from([",", ";", "\t", "xlsx", "jsonl"]),
)
def test_every_document_of_a_random_table_comes_back_in_order(tmp_path_factory, rows, columns, title, kind):
    # A row that has no text has a name, and the last of a single column has text, or nothing would show them.
    records = [{"text": text, "id": f"p{i}", "note": note} for i, (text, note) in enumerate([*rows, ("Average", "")])]
    if kind == "jsonl":
        name, first = "a.jsonl", 1
        content = "\n".join(json.dumps({key: record[key] for key in columns}) for record in records)
    else:
        table = [*title, columns, *([record[key] for key in columns] for record in records)]
        name, first = "a.xlsx" if kind == "xlsx" else "a.csv", len(title) + 2
        content = as_xlsx(Answers=table) if kind == "xlsx" else as_csv(table, delimiter=kind)
    corpus = read_both_ways(save(tmp_path_factory.getbasetemp(), name, content))
    assert corpus.texts.tolist() == [record["text"] for record in records]
    assert corpus.source_rows.tolist() == list(range(first, first + len(records)))
    assert {key: column.tolist() for key, column in corpus.columns.items()} == {
        key: [record[key] for record in records] for key in columns if key != "text"
    }


@pytest.mark.parametrize(
    ("content", "texts", "said"),
    [
        ("Guests,,\n,,\nid,text,n\n,,(kg)\n1,a,2\nTotal,,2\nBy us,,\n", ["a"], ["1 'Guests'", "4 '(kg)'", "7 'By us'"]),
        ("id,text\n1,a\nid,text\n2,b\n", ["a", "b"], ["repeat of the header: row 3"]),
        ("id,text\nTotal,\n2,b\n", ["", "b"], ["'Total'"]),
        ("text,n\na,1\nTotal,1\n", ["a", "Total"], ["Kept as a document"]),
        ("text,n\nHow was it?,Stars\na,1\n", ["How was it?", "a"], ["Kept as a document"]),
        ("id,text\n1,#NAME?\n2,b\n", ["", "b"], ["row 2 #NAME?"]),
        ("text\nfine\ntext; more\n", ["fine", "text; more"], []),
        ("text,rating,n\na,Good,4\n,Average,3\n", ["a", ""], []),
        ("id,text\n1,a\n\ufeffid,text\n2,b\n", ["a", "b"], ["repeat of the header: row 3"]),
        ("name,text\nYour name,How was it?\nAnn,a\n", ["How was it?", "a"], ["Kept as a document"]),
        ("# Exported today\n# By us\ntext\na\n", ["a"], ["row 2 '# By us'"]),
        ('id,text\n1,"Good\nbut noisy, and small"\n', ["Good\nbut noisy, and small"], []),
    ],
)
def test_what_is_not_plainly_a_document_is_quoted(tmp_path, content, texts, said):
    corpus = read_both_ways(save(tmp_path, "a.csv", content))
    assert corpus.texts.tolist() == texts
    assert all(part in " ".join(corpus.skipped) for part in said) and bool(said) == bool(corpus.skipped)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,text\n1,Great hotel\nbut noisy\n2,Bad\n", "line 3, 'but noisy'"),
        ("a.csv", 'id,text\n1,"Great\n2,Bad\n3,A TV of 32"\n', "line 2 is closed only on line 4"),
        ("a.csv", "Text,\n,\nid,body\n1,a\n2,b\n", "no column 'text'"),
        ("a.csv", "id,text,\n1,text,x\n2,b,y\n", "header in row 1.*or in row 2"),
        ("a.csv", "Guests\nid,body\n1,a\n2,b\n3,c\n", "one of 'id', 'body'"),
        ("a.txt", "1\tgood food\n2\tslow service\n", "or lines"),
        ("a.xlsx", as_xlsx(A=[["id", "text"], [1, "a"], [2, "=B2"]]), "no saved value in the text's cell B3"),
        ("a.json", '{"a": [{"text": "x"}], "b": [{"text": "y"}]}', "no single list"),
        ("a.jsonl", '{"text": {"body": "x"}}', "nested values"),
        ("a.ris", "TY  - JOUR\nTI  - One\nER  - \nTY  - JOUR\nTI  - Two\n", "cut short.*line 4"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_broken_rows_are_refused(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read_both_ways(save(tmp_path, name, content))


def test_a_workbooks_errors_formulas_and_other_sheets_are_listed(tmp_path):
    content = as_xlsx(Notes=[["About"]], A=[["text", "n"], ["#NAME?", 1], [0, "=B2+1"]])
    corpus = read_both_ways(save(tmp_path, "a.xlsx", content))
    assert corpus.texts.tolist() == ["", "0"]
    assert all(part in " ".join(corpus.skipped) for part in ("'Notes'", "cell B3", "row 2 #NAME?"))


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "records"])
def test_the_json_that_pandas_writes(tmp_path, orient, indent):
    content = pd.DataFrame({"text": THREE, "n": [1, 2, 3]}).to_json(orient=orient, indent=indent)
    corpus = read_both_ways(save(tmp_path, "a.json", content), label="n")
    assert (corpus.texts.tolist(), corpus.labels.tolist()) == (THREE, [1, 2, 3])


def test_keys_that_one_object_has_together_stay_apart(tmp_path):
    corpus = read(tmp_path, "a.jsonl", '{"text": "a", "id": 1, "ID": 2}\n{"body": "b", "ID": 3}')
    assert (corpus.columns["id"].tolist(), corpus.columns["ID"].tolist()) == ([1, None], [2, 3])
    assert corpus.skipped == ("Left empty, having no 'text': row 2.",)


def test_half_an_emoji_in_any_field_reaches_the_report(tmp_path):
    records = [{"text": f"{text} \ud83d 😀", "by\udc00": ["\ud83d"], "who": "A\ud83d"} for text in THREE * 2]
    path = save(tmp_path, "a.jsonl", "\n".join(map(json.dumps, records)))
    corpus = read_both_ways(path, label="who")
    assert (corpus.texts[0], corpus.labels[0], corpus.columns["by�"][0]) == (f"{THREE[0]} � 😀", "A�", ["�"])
    assert main(f"fit {path} --out {tmp_path}/out --topics 2 --sweeps 2 --threads 1".split()) == 0
    assert main(f"report {tmp_path}/out {path} --out {tmp_path}/a.html".split()) == 0


def test_plain_lines_and_mallets(tmp_path):
    corpus = read_both_ways(save(tmp_path, "a.txt", "one, two\n\n\tthree\n"))
    assert (corpus.texts.tolist(), corpus.source_rows.tolist()) == (["one, two", "", "\tthree"], [1, 2, 3])
    lines = [f"d{i}\t{label}\t{text}" for i, (label, text) in enumerate(zip("aba", THREE, strict=True))]
    path = save(tmp_path, "b.txt", "\n".join(lines))
    spaced = save(tmp_path, "c.txt", "\n".join(lines).replace("\t", " "))
    for corpus in read_both_ways(path, label="label"), read_both_ways(spaced, label="label", format="mallet"):
        assert (corpus.texts.tolist(), corpus.labels.tolist()) == (THREE, ["a", "b", "a"])
    assert read_both_ways(path, format="lines").texts.tolist() == lines


@pytest.mark.parametrize(
    ("name", "authors"), [("web-of-science.txt", "Writer, A; Other, B"), ("pubmed.txt", "Writer A")]
)
def test_records(name, authors):
    corpus = read_both_ways(CASES / name, label="year")
    assert (corpus.labels.tolist(), set(corpus.columns["AU"])) == (list(range(2000, 2012)), {authors})
    titles, abstracts = corpus.columns["TI"], corpus.columns["AB"]
    assert corpus.texts.tolist() == list(titles + "\n\n" + abstracts) and all(text[-1] == "." for text in abstracts)
    for text in "AB", "abstract":
        assert read_both_ways(CASES / name, text).texts.tolist() == list(abstracts)
    assert len(read_both_ways(CASES / "web-of-science-tabs.txt", "AB")) == 12


def test_ris_keeps_wrapped_repeated_and_unknown_fields(tmp_path):
    one = (
        "TY  - JOUR\nT1  - Dams\nAU  - A\nAU  - B\nAB  - Rivers\nflood\nAB  - often\nZZ  - own\nY1  - 1999/01\nER  - \n"
    )
    corpus = read_both_ways(save(tmp_path, "a.txt", f"Provider: Us\n\n{one}\nTY  - BOOK\nTI  - Tax\nER  -"))
    assert (corpus.texts.tolist(), corpus.source_rows.tolist()) == (["Dams\n\nRivers flood often", "Tax"], [3, 14])
    assert [corpus.columns[name][0] for name in ("AU", "ZZ", "year")] == ["A; B", "own", "1999"]
    assert "line 1 'Provider: Us'" in corpus.skipped[0]


def test_a_folder_lists_what_it_passes_over(tmp_path):
    corpus = read_both_ways(CASES / "folder")
    assert corpus.columns["file"].tolist() == ["1.2 intro", "B.TXT", "Mr. Smith", "a.txt", "report.2024.01"]
    assert corpus.skipped == ("Passed over as not a text file: 'notes.html'.",)
    for name, content in {"john.smith": "cats", "a.docx": b"PK\3\4\0\0", ".git/HEAD": "ref", "b.csv": "x"}.items():
        save(tmp_path, name, content)
    os.symlink(tmp_path / "gone", tmp_path / "c.txt")
    corpus = read_both_ways(tmp_path)
    assert len(corpus) == 1 and all(name in " ".join(corpus.skipped) for name in ("a.docx", ".git", "b.csv", "c.txt"))


def test_a_folder_of_exports_is_one_table(tmp_path):
    for name in "savedrecs.txt", "savedrecs(1).txt":
        save(tmp_path, name, (CASES / "web-of-science.txt").read_bytes())
    assert len(read_both_ways(tmp_path)) == 24


def test_sparks_folder(tmp_path):
    save(tmp_path, "x.parquet/_SUCCESS", "")
    for year, texts in (2023, THREE[:2]), (2024, THREE[2:]), (2025, []):
        save(tmp_path, f"x.parquet/year={year}/part-0.snappy.parquet", pd.DataFrame({"text": texts}).to_parquet())
    corpus = read_both_ways(tmp_path / "x.parquet", label="year")
    assert (corpus.texts.tolist(), corpus.labels.tolist()) == (THREE, [2023, 2023, 2024])
    assert corpus.source_rows.tolist() == [1, 2, 1]


@pytest.mark.parametrize("texts", [[b"caf\xc3\xa9 open", None], [["café", "open"], []]], ids=["bytes", "tokens"])
def test_parquets_decimals_bytes_and_tokens(tmp_path, texts):
    pq.write_table(pa.table({"text": texts, "price": [Decimal("1.200"), Decimal("950")]}), path := tmp_path / "a.pq")
    roles = {"label": "price", "covariates": "price"}
    for corpus in read_both_ways(path, **roles), Corpus.from_frame(pd.read_parquet(path), **roles):
        assert corpus.texts.tolist() == ["café open", ""]
        assert corpus.labels.tolist() == corpus.covariates[:, 0].tolist() == [1.2, 950]


@pytest.mark.parametrize("documents", [2, 3])
def test_gensims_matrix_is_only_as_wide_as_the_ids_it_uses(tmp_path, documents):
    content = f"%%MatrixMarket matrix coordinate real general\n{documents} 2 2{' ' * 45}\n1 2 5\n2 1 1\n"
    corpus = read(tmp_path, "a.mm", content, vocabulary=["a", "b", "c"])
    assert corpus.counts.toarray().tolist() == [[0, 5, 0], [1, 0, 0], [0, 0, 0]][:documents]


def test_a_matrix_that_could_lie_either_way_is_refused(tmp_path):
    path = save(tmp_path, "a.mtx", "%%MatrixMarket matrix coordinate real general\n3 2 2\n1 1 5\n3 2 1\n")
    with pytest.raises(InputError, match="could be the documents or the words"):
        Corpus.read(path, vocabulary=["a", "b", "c"])
    for form, counts in ("term-document", [[5, 0, 0], [0, 0, 1]]), ("document-term", [[5, 0, 0], [0] * 3, [0, 1, 0]]):
        assert Corpus.read(path, vocabulary=["a", "b", "c"], format=form).counts.toarray().tolist() == counts


@pytest.mark.parametrize("sizes", ["", "4 2\n"])
def test_a_word_vector_is_the_last_fields_of_its_line(tmp_path, sizes):
    path = save(tmp_path, "glove.txt", f"{sizes}. . . 9 9\nat 1 2\nat name@example.com 7 7\nnew york 3 4 \n")
    np.testing.assert_array_equal(word_vectors(path, ["at", "new york", "new"]), [[1, 2], [3, 4], [np.nan] * 2])
