"""Languages, base forms, phrases, tokenizers and covariates, and that a saved fit repeats them."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk import BigramAssocMeasures, BigramCollocationFinder

import ppl_topics as pt
from ppl_topics import Corpus, InputError
from ppl_topics.cli import main
from ppl_topics.corpus import Preprocessor
from ppl_topics.corpus.text import recipe, stop_words

SENTENCES = {
    "english": ("The rooms were not clean, but we had a view of the sea from them", "clean rooms sea view"),
    "german": ("Der See war kalt, aber wir haben die Zeit mit den Kindern genossen", "genossen kalt kindern see zeit"),
    "french": ("L'état de la chambre n'est pas ce que nous avons vu sur le site", "chambre site état"),
    "spanish": ("El trabajo de los médicos es muy duro y no se paga como debería", "debería duro médicos paga trabajo"),
    "russian": ("Это была война за воду, и мы не знали, что будет с ними", "воду война знали"),
}
CHINESE = ["这家酒店的房间非常干净，服务也很好。", "早餐很好吃，但是房间有点小。"]


def fitted(corpus):
    return pt.fit("lda", corpus, pt.inference.Gibbs(sweeps=3), num_topics=2, threads=1)


def reloaded(fit, folder):
    fit.save(folder / "fit.ppt")
    return pt.load(folder / "fit.ppt")


def pairs(text):
    return [text[i : i + 2] for i in range(0, len(text), 2)]


@pytest.mark.parametrize("language", SENTENCES)
def test_a_languages_function_words_go_and_its_nouns_stay(language):
    text, words = SENTENCES[language]
    corpus = Corpus.from_texts([text])
    assert (corpus.preprocessor.languages, corpus.vocabulary) == ((language,), words.split())


def test_a_corpus_in_two_languages_loses_the_stop_words_of_both():
    german = "Wir sind nicht mit dem Zug gekommen, weil er uns zu teuer war und auch keine Plätze für alle hatte"
    corpus = Corpus.from_texts([SENTENCES["english"][0]] * 9 + [german])
    assert corpus.preprocessor.languages == ("english", "german")
    assert not {"the", "nicht"} & set(corpus.vocabulary)


def test_choosing_stop_words():
    text = ["Die Hard: the war film"]
    assert Corpus.from_texts(text, language="de").vocabulary == ["film", "hard", "the"]
    assert Corpus.from_texts(text, language="German, en").vocabulary == ["film", "hard"]
    assert Corpus.from_texts(text, more_stop_words=["Film"]).vocabulary == ["die", "hard", "war"]
    assert Corpus.from_texts(["The Film"], lowercase=False).vocabulary == ["Film"]
    assert all(len(stop_words.stop_list(language)) > 20 for language in stop_words.CODES)


def test_html_is_not_words():
    text = 'Caf&eacute;<br />fish &amp; <a href="https://example.org/x">chips</a>; price <b but value> cost'
    assert Corpus.from_texts([text]).vocabulary == ["café", "chips", "cost", "fish", "price", "value"]


def test_stems_and_lemmas():
    text = ["The women walked to their rooms because the boss was walking"]
    assert Corpus.from_texts(text, stem=True).vocabulary == ["boss", "room", "walk", "women"]
    assert Corpus.from_texts(text, lemmatize=True).vocabulary == ["boss", "room", "walk", "walking", "woman"]
    assert "kind" in Corpus.from_texts([SENTENCES["german"][0]], stem=True).vocabulary
    german, russian = (Corpus.from_texts([SENTENCES[name][0]], lemmatize=True) for name in ("german", "russian"))
    assert german.vocabulary == ["genießen", "kalt", "kind", "see", "zeit"]
    assert russian.vocabulary == ["вода", "война"]
    with pytest.raises(InputError, match="are in Chinese, and there are lemmas only for"):
        Corpus.from_texts(CHINESE, language="zh", lemmatize=True)
    with pytest.raises(InputError, match="stemmers only for"):
        Corpus.from_texts(text, language="polish", stem=True)


def test_phrases_are_the_pairs_that_nltk_scores_highly(monkeypatch):
    monkeypatch.setattr(recipe, "PHRASE_DOCUMENTS", 1)
    rng = np.random.default_rng(0)
    units = ["aa bb", "cc dd", "cc", "dd", "dd", "ee", "ff", "ee ff", "gg", "hh ee"]
    documents = [" ".join(rng.choice(units, 8)).split() for _ in range(60)]
    finder = BigramCollocationFinder.from_documents(documents)
    scores = {
        "_".join(pair): pmi / -math.log2(finder.ngram_fd[pair] / finder.N)
        for pair, pmi in finder.score_ngrams(BigramAssocMeasures.pmi)
    }
    found = Corpus.from_texts(map(" ".join, documents), phrases=True).preprocessor.phrases
    assert found == {phrase for phrase, npmi in scores.items() if npmi >= 0.5} > {"aa_bb"}


def test_a_split_learns_phrases_from_the_training_documents_alone():
    texts = ["new york is big"] * 6 + ["cream of ice"] * 2 + ["ice cream in new york"] * 6
    corpus = Corpus.from_texts(texts, phrases=True)
    train, test = corpus.split(np.arange(14) >= 8)
    assert "ice_cream" in corpus.vocabulary
    assert train.vocabulary == test.vocabulary == ["big", "cream", "ice", "new_york"]
    assert test.counts[0].toarray().tolist() == [[0, 1, 1, 1]]


@pytest.mark.parametrize("options", [{"stem": True, "phrases": True}, {"lemmatize": True}, {"lowercase": False}])
def test_a_saved_fit_treats_new_text_as_in_training(tmp_path, options):
    texts = ["Ice creams were melting in the rooms", "The dogs walked to New York"] * 5
    corpus = Corpus.from_texts(texts, **options)
    fit = reloaded(fitted(corpus), tmp_path)
    assert fit.preprocessor == corpus.preprocessor == pickle.loads(pickle.dumps(corpus.preprocessor))
    for documents in texts, Corpus.from_texts(texts), pd.DataFrame({"text": texts, "id": range(10)}):
        assert (fit.prepare(documents).counts != corpus.counts).nnz == 0


@given(st.text(), st.sampled_from([1, 2]))
def test_any_text_is_tokenised_alike_after_saving(text, rules):
    made = Preprocessor(rules=rules, languages=("english",), stem=True, markup=True, phrases=frozenset({"0_0"}))
    assert Preprocessor.from_state(made.state()).tokenize(text) == made.tokenize(text)


@pytest.mark.parametrize(
    ("texts", "language", "words"),
    [
        ([*CHINESE, "我们的5G手机https://example.org/a也很好"], "chinese", "酒店 房间 干净 早餐 5g 手机"),
        (["部屋はとても清潔で、朝食も美味しかったです。"], "japanese", "部屋 清潔 朝食"),
        (["ห้องพักสะอาดมากและพนักงานบริการดี แต่น้ำไม่ร้อน"], "thai", "สะอาด พนักงาน บริการ น้ำ"),
    ],
)
def test_text_without_spaces_is_cut_into_words(tmp_path, texts, language, words):
    corpus = Corpus.from_texts(texts)
    assert corpus.preprocessor.languages == (language,)
    assert set(words.split()) <= set(corpus.vocabulary) and "example" not in corpus.vocabulary
    assert (reloaded(fitted(corpus), tmp_path).prepare(texts).counts != corpus.counts).nnz == 0


def test_segmented_chinese_keeps_its_breaks():
    texts = ["这家 酒店 的 房间 非常 干净 ， 我们 也 很 喜欢", "早餐 很 好吃 ， 但是 房间 有点 小"]
    corpus = Corpus.from_texts(texts)
    assert {"这家", "酒店", "好吃"} <= set(corpus.vocabulary) and "我们" not in corpus.vocabulary
    assert not fitted(corpus).prepare(CHINESE).empty.any()
    with pytest.raises(InputError, match="no spaces between its words"):
        fitted(Corpus.from_tokens(map(str.split, texts))).transform(CHINESE)


def test_an_own_tokenizer_is_not_saved_and_not_replaced(tmp_path):
    corpus = Corpus.from_texts(CHINESE, tokenizer=pairs)
    fit = fitted(corpus)
    expected, loaded = fit.transform(CHINESE), reloaded(fit, tmp_path)
    for documents in CHINESE, Corpus.from_texts(["cats"]):
        with pytest.raises(InputError, match=r"pt\.load\(path, tokenizer="):
            loaded.transform(documents)
    restored = pt.load(tmp_path / "fit.ppt", tokenizer=pairs)
    for result in loaded.transform(corpus), loaded.transform(map(pairs, CHINESE)), restored.transform(CHINESE):
        np.testing.assert_array_equal(result, expected)
    with pytest.raises(InputError, match="list of strings"):
        Corpus.from_texts(CHINESE, tokenizer=str.lower)


@pytest.mark.filterwarnings("ignore:.*training did not have")
@pytest.mark.filterwarnings("ignore:LDA has no term")
def test_new_documents_get_the_training_columns_and_coding(tmp_path):
    frame = pd.DataFrame({"Body": ["cats", "dogs", "mice"], "age": [30, 41.5, 7], "town": ["Ayr", "Bath", None]})
    frame["zone"] = pd.Categorical([2, 1, 2])
    corpus = Corpus.from_frame(frame, "body", covariates=["age", "town", "zone"])
    assert corpus.covariate_names == ["age", "town=ayr", "town=bath", "zone=1", "zone=2"]
    assert corpus.covariates.tolist() == [[30, 1, 0, 0, 1], [41.5, 0, 1, 1, 0], [7, 0, 0, 0, 1]]
    fit = reloaded(fitted(corpus), tmp_path)
    (path := tmp_path / "new.csv").write_text("Zone,town,body,AGE\n2.0,BATH,cats,5\n1,York,dogs,6\n")
    for documents in (
        pd.read_csv(path),
        Corpus.read(path, "body"),
        Corpus.read(path, "body", covariates=["town"]),
        Corpus.read(path, preprocessor=fit.preprocessor),
    ):
        assert fit.prepare(documents).covariates.tolist() == [[5, 0, 1, 0, 1], [6, 0, 0, 1, 0]]
    assert fit.prepare(["cats"]).covariates is None


@pytest.mark.parametrize(
    ("cells", "message"), [(["1", "", "3"], "document 1 is empty"), (["1", "2", "n.k."], "mostly numbers, but holds")]
)
def test_a_covariate_is_not_guessed(cells, message):
    frame = pd.DataFrame({"text": "cats", "x": cells})
    with pytest.raises(InputError, match=message):
        Corpus.from_frame(frame, covariates="x")
    assert Corpus.from_frame(frame, covariates={"x": "category"}).covariates[0, 0] == 1


def test_the_commands_take_these_options_and_transform_needs_none_of_them(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = [f"00{i};Die Kinder waren mit den Hunden in Bad Tölz und aßen Äpfel;{i % 2}\n" for i in range(6)]
    (tmp_path / "a.csv").write_text("Umfrage;;\nid;Antwort;Ort\n" + "".join(rows), encoding="cp1252")
    options = "--text antwort --stem --phrases --more-stop-words Äpfel,aßen --covariates ort:category"
    assert main(f"fit a.csv --out out --topics 2 --sweeps 3 --threads 1 {options}".split()) == 0
    fit = pt.load("out/model.ppt")
    assert (fit.vocabulary, fit.preprocessor.covariates[0].levels) == (["bad_tolz", "hund", "kind"], ("0", "1"))
    capsys.readouterr()
    assert main(["transform", "out", "a.csv"]) == 0
    assert capsys.readouterr().out.splitlines()[1].startswith("0,3,000,0,3,0,False")
