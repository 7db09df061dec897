"""The default tokeniser and the choice of language delete nothing that a corpus is about."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ppl_topics as pt
from ppl_topics import Corpus
from ppl_topics.corpus import Preprocessor
from ppl_topics.corpus.text import tallies

CASES, FIXTURES = Path(__file__).parent / "cases" / "text", Path(__file__).parent / "fixtures"
SUBJECTS = "bank book class dam exam flood grade lesson levee loan market price profit pupil rain river school shop"
SUBJECTS = set(f"{SUBJECTS} storm tax teacher trade wage water".split())
GERMAN = "Wir sind nicht mit dem Zug gekommen, weil er uns zu teuer war und auch keine Plätze für alle hatte"


def bags(corpus):
    return [{corpus.vocabulary[i]: n for i, n in zip(row.indices, row.data, strict=True)} for row in corpus.counts]


def test_a_frequent_word_is_no_evidence_of_a_language():
    corpus = Corpus.read(CASES / "war.csv")
    assert corpus.preprocessor.languages == ("english",) and "war" in corpus.vocabulary
    assert any(note.startswith("Detected English.") for note in corpus.notes)


@pytest.mark.parametrize("filler", ["", "the ", "is in the "])
@pytest.mark.parametrize("words", ["global china air bank media india program", "war die man hat", "son era sea sin"])
def test_english_words_on_other_languages_lists_stay(filler, words):
    rng, words = np.random.default_rng(0), words.split()
    texts = [
        filler + " ".join([*rng.choice(words, 2), *(f"term{i}" for i in rng.integers(300, size=4))]) for _ in range(300)
    ]
    corpus = Corpus.from_texts(texts)
    assert corpus.preprocessor.languages == (("english",) if filler else ())
    assert set(words) <= set(corpus.vocabulary)


def test_no_language_is_said_and_costs_no_word():
    welsh = "Mae'r côr yn canu can newydd am y mynydd gyda'r plant yn yr ysgol heddiw cyn iddyn nhw fynd adref wedyn"
    corpus = Corpus.from_texts([welsh + ", ac roedd pawb wrth eu bodd efo'r gerddoriaeth hyfryd honno neithiwr hefyd"])
    assert corpus.preprocessor.languages == () and {"can", "am"} <= set(corpus.vocabulary)
    assert any(note.startswith("No language was detected") for note in corpus.notes)


def test_a_language_is_not_taken_for_its_relative():
    serbian = (
        "Он је рекао да се то не може десити, а ми смо га питали да ли је за мене и тебе на столу било хлеба, "
        "као и пре. Без њега ни ти ни те жене до јутра не би стигле по воду, али су ме само тако чекали при крају"
    )
    assert Corpus.from_texts([serbian] * 20).preprocessor.languages == ()


def test_a_word_of_one_language_is_not_lost_to_the_other():
    corpus = Corpus.from_texts(["They said that the war was not over for the people"] * 9 + [GERMAN] * 3)
    assert corpus.preprocessor.languages == ("english", "german")
    assert "war" in corpus.vocabulary and not {"the", "nicht", "und"} & set(corpus.vocabulary)


def test_links_go_whole():
    corpus = Corpus.read(CASES / "links.csv")
    assert set(corpus.vocabulary) == SUBJECTS | {"@some_reader"}
    assert not corpus.unknown.any()
    assert "Links and e-mail addresses were removed from 100% of the documents." in corpus.notes


@pytest.mark.parametrize(
    "link",
    [
        "HTTPS://EXAMPLE.ORG/A",
        "(http://example.org/wiki/A_(b)?c=d&amp;e#f)",
        "https://example.org/wiki/Москва",
        "ftp://example.org/pub",
        "www.example.org",
        "WWW.example.org/a?b=c",
        "bit.ly/Ab3",
        "pic.twitter.com/Ab3",
        "https:…",
        "jo.b+c@mail.ex-ample.co.uk.",
        "<mailto:jörg@example.org>",
        "doi:10.1000/ab.cd",
    ],
)
def test_every_kind_of_link_goes(link):
    assert Corpus.from_texts([f"before {link} after"], stop_words=None).vocabulary == ["after", "before"]


def test_terms_stay_and_plain_numbers_go():
    corpus = Corpus.read(CASES / "terms.csv")
    terms = ["5g", "4g", "h1n1", "h5n1", "brca1", "p53", "co2", "n2o", "il-6", "il-10", "c++", "c#"]
    assert bags(corpus) == [{term: 1} for term in terms]
    assert Corpus.from_texts(["42 3.14 1,000 -7 18+ 50% 10:30pm 2019-20 ½ ٣٤"]).vocabulary == []


# Saved models name these rules. If a row changes, they would read new text differently than they were trained to.
@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("The U.S., u.s and N.F.L.; Ph.D.", "the u.s. u.s. and n.f.l. ph.d."),
        ("a US-led WHO plan for us, HELP US", "a u.s. led w.h.o. plan for us help us"),
        ("C/C++11, F#. CD4+ R&D AT&T fish&chips", "c c++ 11 f# cd4+ r&d at&t fish chips"),
        ("X-ray 5-HT COVID-19-related 10-year-old 3.5mm CO₂", "x-ray 5-ht covid-19 related 10 year old 3.5mm co2"),
        ("RT @a_b: #Me_Too amazon.com node.js/react end.Start", "@a_b me_too amazon.com node js react end start"),
        ("dog’s don't O'Brien 'quoted' bone—end", "dog don't o'brien quoted bone end"),
        ("l’état qu'il jusqu'ici dell'arte col·legi м'яч", "état il ici arte col·legi м'яч"),
        ('ΟΔΟΣ οδός ёлка молоко́ שָׁלוֹם צה"ל أحمـد', "οδος οδος елка молоко שלום צהל احمد"),
        (
            "cafe\u0301 ﬁnal hy\u00adphen Ｃ＋＋ Acme™ हिन्दी می\u200cخواهم",
            "café final hyphen c++ acme हिन्दी می\u200cخواهم",
        ),
        (
            "govern- \r\n  ment INFOR-\nMATION Regie\u2010\nrung pay- ment good- the",
            "government information regierung payment good the",
        ),
        (
            "IL-\n6 Anglo-\nSaxon well-\nknown pre-\nand out-of-\ndate",
            "il-6 anglo saxon well known pre and out of date",
        ),
        ("long-\nterm or long-term", "long term or long term"),
    ],
)
def test_the_second_rules(text, tokens):
    assert Preprocessor(rules=2).tokenize(text) == tokens.split()


def test_what_the_first_release_saved_keeps_its_rules():
    text, tokens = (
        "IL-6 at http://a.org/b, govern-\nment don't",
        ["il", "6", "at", "http", "a", "org", "b", "govern", "ment", "don", "t"],
    )
    for old in pt.load(FIXTURES / "lda-gibbs-1.ppt"), Corpus.read(FIXTURES / "store-1.ppc"):
        assert old.preprocessor.tokenize(text) == tokens
    old = Preprocessor(keep_numbers=False, markup=True)
    assert bags(Corpus.from_texts(["p53 IL-6"]).with_vocabulary(["il", "il-6"], old)) == [{"il": 1}]
    assert not old.accepts("p53")


def test_one_character_can_be_a_word():
    assert set("猫狗鱼肉茶") <= set(Corpus.read(CASES / "one-character.txt").vocabulary)
    assert Corpus.from_texts(["집 물 x"]).vocabulary == ["물", "집"]


def test_arabic_with_and_without_vowels():
    corpus = Corpus.read(CASES / "arabic.txt")
    assert corpus.preprocessor.languages == Corpus.from_texts(corpus.texts[:1]).preprocessor.languages == ("arabic",)
    assert bags(corpus) == [dict.fromkeys(["ذهب", "الولد", "البيت", "المدرسة", "الصباح", "المعلم"], 1)] * 2


def test_turkish_case_and_suffixes():
    corpus = Corpus.read(CASES / "turkish.txt")
    assert corpus.vocabulary == ["alışveriş", "avrupa", "istanbul", "türkiye", "ışık"]
    assert [bag["ışık"] for bag in bags(corpus)] == [2, 1, 1]
    assert Corpus.from_texts(["IŞIK", "India"], language="tr,en").vocabulary == ["india", "ışık"]


def test_letters_with_two_forms_are_one():
    assert Corpus.from_texts(["كتاب کتاب"], language="fa").vocabulary == ["کتاب"]
    assert Corpus.from_texts(["ştiinţă știință"], language="ro").vocabulary == ["știință"]


def test_words_broken_at_line_ends():
    broken, whole = bags(Corpus.read(CASES / "line-ends.csv"))
    assert broken == whole == dict.fromkeys(["economic", "finance", "gave", "government", "information"], 1)


@given(st.lists(st.text(st.sampled_from("abIS1 \n-.'+#@&_/:é猫\ud800\x1c\x85"), max_size=25), max_size=5))
def test_counting_in_blocks_agrees_with_tokenising(texts):
    made = Preprocessor(rules=2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tallies, "_BLOCK", 20)
        counts, words = made.count(texts)
    found = [{words[i]: n for i, n in zip(row.indices, row.data, strict=True)} for row in counts]
    assert found == [Counter(made.tokenize(text)) for text in texts]
