import io
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import ppl_topics as pt
from ppl_topics import InputError, TopicEstimator, catalog
from ppl_topics.inference import SVI, AnchorWords, Gibbs
from tests.tiny import NAMES

THEMES = {"fruit": "apple pear plum cherry lemon grape", "pets": "cat dog mouse rabbit parrot hamster"}
THEMES |= {"sea": "wave ship sail harbour anchor tide"}
LABELS = list(THEMES) * 15
_rng = np.random.default_rng(0)
TEXTS = ["the " + " ".join(_rng.choice(THEMES[label].split(), 20)) for label in LABELS]
COUNTER = CountVectorizer(stop_words=["the"]).fit(TEXTS)
COUNTS, WORDS = COUNTER.transform(TEXTS), COUNTER.get_feature_names_out()
SUPERVISED = ("labeled-lda", "slda", "slda-theta", "supanchor")


def quick(name="lda", num_topics=3, steps=10, **options):
    kind = catalog.entry(name).engine
    settings = {} if kind is AnchorWords else {"sweeps": steps} if kind is Gibbs else {"epochs": 1, "start": "random"}
    return TopicEstimator(name, num_topics, engine_settings=settings, threads=1, **options)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("lda", {}),
        ("prodlda", {"hidden_dim": 4}),
        ("labeled-lda", {}),
        ("slda", {"response": "multiclass"}),
        ("slda", {"response": "real"}),
    ],
    ids=["lda", "prodlda", "labeled-lda", "slda classes", "slda real"],
)
@pytest.mark.filterwarnings("default")  # the checks look for some warnings, and cause others
def test_scikit_learns_checks(name, settings, recwarn):
    estimator = quick(name, None if name == "labeled-lda" else 2, 4, model_settings=settings)
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    failed = {result["check_name"]: str(result["exception"]) for result in results if result["status"] == "failed"}
    # These two make every document of one class empty, and sLDA learns nothing from the label of such a document.
    assert set(failed) == ({"check_estimators_pickle", "check_pipeline_consistency"} if name == "slda" else set())
    assert all("single class" in message for message in failed.values())
    assert len(results) > 40


@pytest.mark.parametrize("name", NAMES)
def test_every_name_keeps_the_contract(name):
    layered = name in ("pgbn", "whai", "sawetm", "gaussian-sawetm", "hyperminer", "graphlda", "hpam")
    estimator = quick(name, [3, 2] if layered else 3, 4, vocabulary=WORDS)
    if name in ("topicnet", "hyperminer-kg"):
        tree = [(theme, word) for theme, words in THEMES.items() for word in words.split()]
        estimator.set_params(num_topics=None, model__taxonomy=tree)
    pipeline = clone(make_pipeline(COUNTER, estimator)).fit(TEXTS, LABELS)
    proportions, fitted = pipeline.transform(TEXTS[:4]), pipeline[-1]
    assert proportions.shape == (4, len(pipeline.get_feature_names_out())) == (4, len(fitted.components_))
    np.testing.assert_allclose([*proportions.sum(1), *fitted.components_.sum(1)], 1, rtol=1e-5)
    assert fitted.components_.shape[1] == len(WORDS) and np.isfinite(pipeline.score(TEXTS[:9], LABELS[:9]))
    joblib.dump(pipeline, file := io.BytesIO())
    restored = joblib.load(io.BytesIO(file.getvalue()))
    np.testing.assert_array_equal(restored.transform(TEXTS[:4]), proportions)
    assert hasattr(estimator, "predict") == hasattr(estimator, "predict_proba") == (name in SUPERVISED)
    if name in SUPERVISED:
        best = restored.classes_[restored.predict_proba(TEXTS[:4]).argmax(1)]
        assert best.tolist() == pipeline.predict(TEXTS[:4]).tolist()


def test_it_is_the_librarys_fit_whatever_the_input():
    expected = pt.fit("lda", TEXTS, Gibbs(sweeps=10), num_topics=3, threads=1).transform(TEXTS)
    tokens, column = [text.split()[1:] for text in TEXTS], np.array(TEXTS, object)[:, None]
    frames = pd.DataFrame({"text": TEXTS, "n": 1}), pd.DataFrame(COUNTS.toarray(), columns=WORDS)
    for documents in TEXTS, pd.Series(TEXTS), column, tokens, COUNTS, *frames, pt.Corpus.from_texts(TEXTS):
        np.testing.assert_array_equal(quick().fit_transform(documents), expected)
    objects = TopicEstimator(pt.models.LDA(9), 3, engine=Gibbs(chains=1), engine_settings={"sweeps": 10}, threads=1)
    np.testing.assert_array_equal(clone(objects).fit_transform(TEXTS), expected)


def test_a_search_reaches_every_setting_and_its_score_finds_the_structure():
    grid = {"num_topics": [1, 3], "model__alpha": [0.1], "engine__sweeps": [12], "preprocessing__max_words": [6, 18]}
    estimator = quick()
    search = GridSearchCV(make_pipeline(estimator), {f"topicestimator__{k}": v for k, v in grid.items()}, cv=2)
    fit = search.fit(TEXTS).best_estimator_[-1].fit_
    assert (fit.model.num_topics, fit.model.alpha, fit.run.steps, len(fit.vocabulary)) == (3, 0.1, 12, 18)
    assert estimator.get_params()["engine__sweeps"] == 10 and estimator.model_settings is None
    # One topic is the plain frequencies. The true three narrow each of 4 held-out words to a third of the vocabulary.
    assert search.cv_results_["mean_test_score"][:2] == pytest.approx([0, 0], abs=0.01)
    assert search.best_score_ == pytest.approx(4 * np.log(3), rel=0.25)


def test_words_that_training_never_saw_do_not_move_the_score():
    padded = np.hstack([COUNTS.toarray(), np.zeros((45, 1))])
    estimator = quick("anchor").fit(padded)
    before, padded[:, -1] = estimator.score(padded), 5
    assert estimator.score(padded) == before > 0


def test_in_a_column_transformer_before_a_classifier():
    frame = pd.DataFrame({"body": TEXTS, "age": range(45)})
    features = make_column_transformer((quick(), "body")).set_output(transform="pandas")
    pipeline = make_pipeline(features, LogisticRegression()).fit(frame, LABELS)
    assert pipeline.score(frame, LABELS) == 1
    assert pipeline[0].get_feature_names_out()[0] == "topicestimator__topic_0"


def test_the_labels_decide_between_a_classifier_and_a_regressor():
    assert min(cross_val_score(quick("slda"), TEXTS, LABELS, cv=2, scoring="roc_auc_ovr")) > 0.95
    estimator = quick("slda", steps=20).fit(TEXTS, amounts := [None, 2.5, 7.5] + [0.5, 2.5, 7.5] * 14)
    assert is_regressor(estimator) and not hasattr(estimator, "predict_proba")
    assert estimator.score(TEXTS, amounts) > 0.9
    assert is_classifier(estimator.fit(TEXTS, LABELS))


def test_several_labels_a_document():
    texts, labels = [*TEXTS, f"{TEXTS[0]} {TEXTS[1]}"], [*([label] for label in LABELS), ["pets", "fruit"]]
    assert quick("labeled-lda").fit(texts, labels).score(texts, labels) == 1


def test_a_pickle_leaves_out_the_training_texts():
    estimator = quick().fit(TEXTS)
    assert TEXTS[0].encode() not in pickle.dumps(estimator) and estimator.fit_.corpus.texts[0] == TEXTS[0]


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: make_pipeline(TfidfVectorizer(), quick()).fit(TEXTS), "whole numbers"),
        (lambda: quick().fit(COUNTS).transform(TEXTS), "no vocabulary"),
        (lambda: quick().fit(TEXTS).transform(COUNTS), "fitted on words"),
        (lambda: quick(preprocessing={"stem": True}).fit(COUNTS), "counted already"),
        (lambda: quick().set_params(model__alpa=1).fit(TEXTS), "no setting 'alpa'"),
        (lambda: quick().set_params(engine=SVI()).fit(TEXTS), "SVI has no setting 'sweeps'"),
        (lambda: TopicEstimator("lad").fit(TEXTS), "one of lda"),
    ],
)
def test_mistakes_are_named(use, message):
    with pytest.raises(InputError, match=message):
        use()
