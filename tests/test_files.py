"""Files as people save them, other libraries' counts, and damaged files."""

import datetime
import gzip
import io
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from ppl_topics import Corpus, InputError
from ppl_topics.corpus import checks
from ppl_topics.corpus.files import request, streams
from tests.saving import as_csv, as_xlsx, read, read_both_ways, save

HEADER = ["id", "text", "score"]
ROWS = [
    ["007", "The café was clean, quiet and very close to the station", "4.5"],
    ["008", "Breakfast was simple but the crème brûlée was wonderful", "3"],
    ["009", "", "1"],
    ["12345678901234567890123", 'The staff said "welcome"; they carried our bags to the room', "1200.5"],
]
WORDS = ["apple", "pear", "plum"]
COUNTS = np.array([[2, 0, 1], [0, 0, 0], [0, 3, 1], [0, 0, 0]])


CLEAN = as_csv([HEADER, *ROWS])
FRAME = pd.DataFrame(ROWS, columns=HEADER)
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
SAVED = {
    "clean.csv": CLEAN,
    "windows.csv": CLEAN.encode("cp1252"),
    "mac.csv": CLEAN.replace("\r\n", "\r").encode("mac-roman"),
    "wide.csv": CLEAN.encode("utf-16-be"),
    "unicode.txt": as_csv([HEADER, *ROWS], delimiter="\t").encode("utf-16"),
    "pipes.csv": as_csv([HEADER, *ROWS], delimiter="|"),
    "german.csv": "sep=;\n" + as_csv([HEADER, *ROWS], delimiter=";").replace("4.5", "4,5").replace("1200.5", "1.200,5"),
    "thousands.csv": CLEAN.replace("1200.5", '"1,200.5"'),
    "title.csv": "Guests, 2024,,\nExported:,May,\n,,\n".replace(", ", " ") + CLEAN,
    "padded.csv": "\n".join(", ".join(json.dumps(c).replace('\\"', '""') for c in row) for row in [HEADER, *ROWS])
    .encode()
    .decode("unicode-escape"),
    "case.csv": as_csv([[" id", "TEXT ", "Score"], *ROWS]),
    "blanks.csv": as_csv([[], HEADER, [], ROWS[0], ["", " ", ""], *ROWS[1:], [], []]),
    "units.csv": as_csv([HEADER, ["", "", "(stars)"], *ROWS, ["Total", "", "1209"], [], ["Source: our survey"]]),
    "pasted.csv": as_csv([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "qualtrics.csv": as_csv([HEADER, ["Id", "How was it?", "Stars"], ['{"ImportId":"QID1"}'] * 3, *ROWS]),
    "unquoted.tsv": "".join("\t".join(row) + "\n" for row in [HEADER, *ROWS]),
    "book.xlsx": as_xlsx(Notes=[["About this survey"]], Answers=[["Guests"], [], HEADER, *ROWS, ["Total", None, 9]]),
    "table.parquet": FRAME.to_parquet(),
    "list.json": json.dumps(RECORDS, indent=1),
    "lines.jsonl.gz": gzip.compress("\n".join(map(json.dumps, RECORDS)).encode(), mtime=0),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, name):
    corpus = read_both_ways(save(tmp_path, name, SAVED[name]), label="score")
    assert corpus.texts.tolist() == [row[1] for row in ROWS]
    assert corpus.columns["id"].tolist() == [row[0] for row in ROWS]
    assert corpus.labels.tolist() == [4.5, 3, 1, 1200.5]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Das Frühstück war großartig, aber die Züge hörte man die ganze Nacht über", "cp1252"),
        ("Pokój był czysty i cichy, a śniadanie naprawdę świetne, więc wrócę", "cp1250"),
        ("Номер был чистым и тихим, а завтрак очень вкусным", "cp1251"),
    ],
    ids=["german", "polish", "russian"],
)
def test_an_encoding_is_found_far_into_a_file(tmp_path, text, encoding):
    lines = ["plain"] * 40_000 + [text] * 3
    assert read(tmp_path, "a.txt", "\n".join(lines).encode(encoding)).texts[-1] == text


def test_a_detected_encoding_is_named_and_a_given_one_is_used(tmp_path):
    (note,) = read(tmp_path, "a.csv", SAVED["windows.csv"]).skipped
    assert "cp1252" in note and "café" in note
    assert read(tmp_path, "a.txt", "café".encode("mac-roman"), encoding="mac-roman").skipped == ()
    with pytest.raises(InputError, match="mixes encodings"):
        read(tmp_path, "a.txt", "café\n".encode() * 50_000 + b"caf\xe9")
    assert read(tmp_path, "a.txt", "naïve".encode("cp1252"), encoding="cp1252").vocabulary == ["naïve"]
    assert read(tmp_path, "a.csv", CLEAN.encode("utf-8-sig"), encoding="utf8").columns["id"][0] == "007"
    with pytest.raises(InputError, match="'hex' is not an encoding"):
        Corpus.read(tmp_path / "a.csv", encoding="hex")


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.csv", "answer\ngood, cheap\nslow; dear\nfine\n", ["good, cheap", "slow; dear", "fine"]),
        ("a.csv", "answer\ngood\ntext\nTotal\n", ["good", "text", "Total"]),
        ("a.csv", "Survey\n\ntext\ngood\n", ["good"]),
        ("a.csv", "id,text\n1,total\nTotal,of the damage\n", ["total", "of the damage"]),
        ("a.csv", "text,n\ngood,1\nTotal,1\nbad,2\n", ["good", "Total", "bad"]),
        ("a.tsv", 'id\ttext\n1\t"Great\n2\tfine" place\n', ['"Great', 'fine" place']),
        ("a.txt", "one\n\ntwo\tcells\n\n\n", ["one", "", "two\tcells"]),
    ],
)
def test_documents_are_not_taken_for_layout(tmp_path, name, content, texts):
    assert read(tmp_path, name, content).texts.tolist() == texts


def test_a_cell_that_says_text_is_no_header(tmp_path):
    with pytest.raises(InputError, match="'kind', 'body'"):
        read(tmp_path, "a.csv", ",kind,body\n0,text,hello\n1,image,cat\n")


@given(
    st.lists(st.tuples(*[st.text(st.sampled_from('ab ,"\n\t;|é'), max_size=6)] * 2), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([[], [["A title"]], [["A title"], []]]),
)
def test_any_cells_survive_any_dialect(tmp_path_factory, cells, separator, encoding, title):
    rows = [[str(i), *row] for i, row in enumerate(cells)]
    content = as_csv([*title, ["id", "text", "note"], *rows], delimiter=separator).encode(encoding)
    corpus = read(tmp_path_factory.mktemp("csv"), "a.csv", content)
    assert [*map(list, zip(corpus.columns["id"], corpus.texts, corpus.columns["note"], strict=True))] == rows


def test_columns_that_appear_late_stay_in_their_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(request, "PART_ROWS", 2)
    records = [{"text": "a", "x": 1}, {"text": "b"}, {"text": "c"}, {"text": "d", "y": 2**70}, {"text": "e"}]
    columns = read(tmp_path, "a.jsonl", "\n".join(map(json.dumps, records))).columns
    assert (columns["x"].tolist(), columns["y"].tolist()) == ([1, *[None] * 4], [*[None] * 3, 2**70, None])


def test_a_workbooks_cells_come_as_they_show(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["text", "zip", "long", "day", "time", "share"])
    book.active.append([42, 501, 123456789012345, datetime.date(2024, 3, 1), datetime.datetime(2024, 3, 1, 9, 30), 0.1])
    book.active["B2"].number_format = "00000"
    book.save(tmp_path / "a.xlsx")
    corpus = Corpus.read(tmp_path / "a.xlsx")
    cells = [corpus.texts[0], *(column[0] for column in corpus.columns.values())]
    assert cells == ["42", "00501", "123456789012345", "2024-03-01", "2024-03-01 09:30:00", "0.1"]


def test_a_sheet_is_not_guessed(tmp_path):
    with pytest.raises(InputError, match=r"several sheets.*'May', 'June'"):
        read(tmp_path, "a.xlsx", as_xlsx(May=[["text"], ["rain"]], June=[["text"], ["sun"]]))
    assert Corpus.read(tmp_path / "a.xlsx", sheet="june").vocabulary == ["sun"]


def test_a_frame_keeps_its_index_and_its_values(tmp_path):
    day = pd.Timestamp("2024-03-01")
    frame = pd.DataFrame({"Body": ["cats", None], "n": pd.array([2**60 + 1, None]), "day": [day, pd.NaT]})
    frame.index = pd.Index(["007", "008"], name="id")
    for corpus in Corpus.from_frame(frame, "body"), read(tmp_path, "a.parquet", frame.to_parquet(), "body"):
        assert corpus.empty.tolist() == [False, True]
        columns = {name: column.tolist() for name, column in corpus.columns.items()}
        assert columns == {"id": ["007", "008"], "n": [2**60 + 1, None], "day": [day, None]}


def matrix_market(matrix):
    scipy.io.mmwrite(data := io.BytesIO(), sparse.coo_matrix(matrix))
    return data.getvalue()


BAGS = {
    "a.mtx": (matrix_market(COUNTS), "a.vocab"),
    "terms.mtx": (matrix_market(COUNTS.T), "vocab.txt"),
    "docword.a.txt.gz": (gzip.compress(b"4\n3\n4\n1 1 2\n1 3 1\n3 2 3\n3 3 1\n", mtime=0), "vocab.a.txt"),
    "a.lda-c": (b"2 0:2 2:1\n0 \n2 1:3 2:1\n0\n", "a.lda-c.vocab"),
}


@pytest.mark.parametrize("name", BAGS)
def test_other_libraries_counts(tmp_path, name):
    content, beside = BAGS[name]
    with pytest.raises(InputError, match="give a vocabulary"):
        read(tmp_path, name, content)
    (tmp_path / beside).write_text("\n".join(WORDS) + "\n")
    corpus = Corpus.read(tmp_path / name)
    assert (corpus.vocabulary, corpus.counts.toarray().tolist()) == (WORDS, COUNTS.tolist())
    assert Corpus.read(tmp_path / name, min_df=2).vocabulary == ["plum"]
    with pytest.raises(InputError, match="has 2 words"):
        Corpus.read(tmp_path / name, vocabulary=WORDS[:2])


def test_gensims_corpora(tmp_path):
    bags = [[(0, 2), (2, 1.0)], [], [(1, 3), (2, 1)], []]
    (tmp_path / "words.txt").write_text("4\n1\tpear\t1\n0\tapple\t1\n2\tplum\t2\n")
    content = "%%MatrixMarket matrix coordinate real general\n4 3 4      \n1 1 2\n1 3 1.0\n3 2 3\n3 3 1\n"
    saved = read(tmp_path, "corpus", content, format="matrix-market", vocabulary=tmp_path / "words.txt")
    for corpus in saved, Corpus.from_gensim(iter(bags), {2: "plum", 0: "apple", 1: "pear"}):
        assert (corpus.vocabulary, corpus.counts.toarray().tolist()) == (WORDS, COUNTS.tolist())
    with pytest.raises(InputError, match="whole numbers"):
        Corpus.from_gensim([[(0, 0.7)]], WORDS)
    with pytest.raises(InputError, match="word id -1"):
        Corpus.from_gensim([[(-1, 1)]], WORDS)


@pytest.mark.parametrize(
    ("content", "message"),
    [("2\n3\n2\n1 1 1\n", "cut short"), ("1\n3\n1\n0 1 1\n", "from 1"), (f"{10**12}\n3\n1\n1 1 1\n", "documents for")],
)
def test_counts_must_match_their_header(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, "a.uci", content, vocabulary=WORDS)


WHOLE = {name: SAVED[name] for name in ("windows.csv", "unicode.txt", "book.xlsx", "table.parquet", "lines.jsonl.gz")}
WHOLE |= {"list.json": SAVED["list.json"].encode()} | {name: content for name, (content, _) in BAGS.items()}


@pytest.mark.parametrize("name", WHOLE)
@given(place=st.floats(0, 1, exclude_max=True), new=st.none() | st.binary(max_size=3))
def test_a_cut_or_altered_file_gives_a_sound_corpus_or_a_message(tmp_path_factory, name, place, new):
    content, at = WHOLE[name], int(place * len(WHOLE[name]))
    content = content[:at] if new is None else content[:at] + new + content[at + 1 :]
    try:
        corpus = read(tmp_path_factory.getbasetemp(), name, content, vocabulary=WORDS if name in BAGS else None)
    except InputError:
        return
    corpus.counts.check_format(full_check=True)
    assert {len(corpus)} >= set(map(len, corpus.columns.values()))
    if name.endswith(".xlsx"):  # its checksums let nothing through
        assert corpus.texts.tolist() == [row[1] for row in ROWS]


def test_files_that_expand_beyond_reason_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "EXPANSION_FLOOR", 2**20)
    with zipfile.ZipFile(book := io.BytesIO(SAVED["book.xlsx"]), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/more.xml", " " * 2**24)
    repeated = pd.DataFrame({"text": ["word " * 10_000] * 100}).to_parquet()
    for name, content in ("a.txt.gz", gzip.compress(b"a\n" * 2**23)), ("a.xlsx", book.getvalue()), ("a.pq", repeated):
        with pytest.raises(InputError, match="expands to more than 200 times"):
            read(tmp_path, name, content)


@pytest.mark.parametrize(
    ("module", "limit", "message"),
    [
        (streams, "MAX_CHARACTERS", "line of over 3 characters"),
        (checks, "MAX_CHARACTERS", "document 0 has 23 characters"),
        (checks, "MAX_WORDS", "min_df or max_words"),
        (checks, "MAX_DISTINCT", "different tokens"),
    ],
)
def test_limits_say_what_to_reduce(tmp_path, monkeypatch, module, limit, message):
    monkeypatch.setattr(module, limit, 3)
    with pytest.raises(InputError, match=message):
        len(read(tmp_path, "a.txt", "apple pear plum cherry!").vocabulary)


def test_a_cell_may_hold_a_book(tmp_path):
    assert read(tmp_path, "a.csv", f'id,text\n1,"{"word " * 100_000}"\n').num_tokens == 100_000
