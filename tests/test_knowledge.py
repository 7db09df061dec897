"""Fits with a taxonomy, on planted subjects: the start, spare topics, and names that must fit."""

from pathlib import Path

import numpy as np
import pytest

import ppl_topics as pt
from ppl_topics.cli import main
from ppl_topics.inference import SVI
from ppl_topics.inference.runtime.checkpoint import FORMAT
from ppl_topics.results import storage
from ppl_topics.taxonomy import TopicTree
from ppl_topics.taxonomy.naming import unsupported
from ppl_topics.taxonomy.support import supported_tree
from tests import tiny

WORDS = [f"w{i}" for i in range(160)]
TRUE = [(f"field{k // 2}", f"subject{k}") for k in range(4)]
TRUE += [(f"subject{k}", WORDS[20 * k + i]) for k in range(4) for i in (1, 4, 7)]
#: One word from each of six subjects, which never occur together.
FALSE = [("field2", "medley"), *(("medley", WORDS[20 * k + 9]) for k in range(6))]


@pytest.fixture(scope="module")
def corpus():
    """Seven subjects of 20 words, one to a document, and 20 words that all documents share."""
    rng, topics = np.random.default_rng(0), np.kron(np.eye(8), (falling := 1 / np.arange(3, 23)) / falling.sum())
    subjects = np.arange(420) % 7
    return pt.Corpus.from_counts(rng.multinomial(50, 0.6 * topics[subjects] + 0.4 * topics[7]), WORDS, subjects)


@pytest.fixture(scope="module", params=["topicnet", "hyperminer-kg"])
def fit(request, corpus):
    return pt.fit(request.param, corpus, SVI(8), taxonomy=TRUE + FALSE, hidden_dim=8, embedding_dim=20, threads=1)


def blocks(topics):
    return topics.reshape(len(topics), 8, 20).sum(2)


def test_concepts_get_their_subjects_and_the_others_get_spare_topics(fit, corpus):
    names, shares = fit.topic_names(), blocks(fit.topic_word())
    own = [names.index(f"subject{k}") for k in range(4)]
    assert shares[own, range(4)].min() > 0.8
    assert np.delete(shares, own, 0)[:, 4:].max(0).min() > 0.7, "three subjects, and the shared words"
    known = corpus.labels < 4
    assert (fit.transform(corpus)[:, own].argmax(1) == corpus.labels)[known].all()


def test_upper_topics_are_about_their_concepts(fit):
    assert fit.topic_names(1)[:2] == ["field0", "field1"]
    shares = blocks(fit.topic_word(1))
    assert min(shares[0, :2].sum(), shares[1, 2:4].sum()) > 0.7


def test_a_name_that_does_not_fit_shows_nowhere_but_in_the_diagnosis(fit, tmp_path, capsys):
    fit.save(tmp_path / "a.ppt")
    assert main(["topics", str(tmp_path / "a.ppt")]) == 0
    for each in (fit, pt.load(tmp_path / "a.ppt")):
        shown = str([each.topic_names(), each.topic_notes(1), each.graph().nodes(data=True), capsys.readouterr().out])
        assert "subject3" in shown
        assert "medley" not in shown
        assert "field2" not in shown
        diagnosis = pt.diagnose(each, brief=True)
        assert diagnosis.tables["Unnamed topics"]["concept"].tolist() == ["medley", "field2"]
        assert "medley" in str(diagnosis)
    assert fit.named({4: "mine"}).topic_names()[4] == "mine"


def test_only_the_right_topic_bears_a_concept_out(corpus):
    topics = np.array([corpus.counts[corpus.labels == k].mean(0).A1 for k in range(7)]) / 50
    tree = TopicTree([list("abcd")], [[i // 20 if i < 80 and i % 20 < 4 else -1 for i in range(160)]])
    assert unsupported(tree, [topics], corpus) == []
    assert unsupported(tree, [topics[[0, 2, 1, 6, 3, 4, 5]]], corpus) == [[0, 1], [0, 2], [0, 3]]
    shared = TopicTree([["a"]], [[0 if 140 <= i < 144 else -1 for i in range(160)]])
    assert unsupported(shared, [topics], corpus) == [[0, 0]], "these words lead every topic"


@pytest.mark.parametrize(
    ("settings", "widths"),
    [
        ({}, [16, 5]),
        ({"num_topics": [6, 2]}, [6, 2]),
        ({"num_topics": [3, 4]}, [3, 4]),
        ({"knowledge": "paper"}, [4, 2]),
    ],
)
def test_widths(settings, widths):
    assert pt.models.TopicNet(taxonomy=TRUE, **settings).resolved(WORDS).num_topics == widths


@pytest.mark.parametrize("taxonomy", [TRUE, [("a", "w0")]], ids=["four concepts", "one"])
@pytest.mark.parametrize("rows", [[0], [0, 1, 2]], ids=["one token", "empty and huge"])
def test_odd_corpora_have_a_start(taxonomy, rows):
    counts = np.zeros((3, 160), int)
    counts[0, 1], counts[2, [0, 150]] = 1, (1, 10**4)
    model = pt.models.HyperMinerKG(taxonomy=taxonomy, hidden_dim=4, embedding_dim=4)
    fit = pt.fit(model, pt.Corpus.from_counts(counts[rows], WORDS), SVI(1), threads=1)
    np.testing.assert_allclose(fit.topic_word(fit.num_layers - 1).sum(1), 1)


@pytest.mark.parametrize(
    ("settings", "weight"), [({}, 10 * 12 / 80), ({"penalty": pt.models.Margin()}, 10), ({"knowledge": "paper"}, 10)]
)
def test_a_small_tree_lightens_the_default_penalty_once(settings, weight):
    model = pt.models.TopicNet(taxonomy=TRUE, **settings).resolved(WORDS).resolved(WORDS)
    assert pt.models.TopicNet(**model.settings()).resolved(WORDS).penalty.weight == pytest.approx(weight)


def test_a_concept_with_no_word_is_reported():
    with pytest.warns(pt.InputWarning, match="get no topic: lost$"):
        pt.models.TopicNet(taxonomy=[*TRUE, ("field0", "lost"), ("lost", "absent")]).resolved(WORDS)


SUBJECTS = [
    "rifle pistol gun revolver shotgun shoot ammunition licence",
    "cancer diabetes malaria asthma disease patient treatment clinic",
    "car truck bus jeep van road driver traffic",
    "tuesday purple although quickly hammer seven cheese idea",
]


def test_wordnet_names_only_what_it_can():
    rng = np.random.default_rng(0)
    corpus = pt.Corpus.from_tokens(
        [rng.choice(words.split(), 20, p=np.arange(11, 3, -1) / 60) for words in SUBJECTS * 30]
    )
    fit = pt.fit("hyperminer-kg", corpus, SVI(4), num_topics=[4, 2], hidden_dim=4, embedding_dim=8, threads=1)
    names = {top[0]: name for top, name in zip(fit.top_words(8), fit.topic_notes()["name"], strict=True)}
    found = [next(name for top, name in names.items() if top in words.split()) for words in SUBJECTS]
    assert [name.split(".")[0] for name in found] == ["gun", "ill_health", "wheeled_vehicle", ""]


def test_a_word_is_read_in_the_sense_that_its_topic_suggests():
    words = ["bass", "pike", "perch", "fish", "freshwater", "tenor", "soprano", "voice", "singing"]
    counts = np.array([[90, 80, 70, 60, 50, 0, 0, 0, 0], [90, 0, 0, 0, 0, 80, 70, 60, 50]])
    assert "fish" in supported_tree(counts[:1], words, [1])[0].names[0][0]
    assert "fish" not in supported_tree(counts[1:], words, [1])[0].names[0][0]


def test_an_old_fit_keeps_every_name():
    fit = pt.load(Path(__file__).parent / "fixtures" / "topicnet-1.ppt")
    assert [fit.topic_names(layer) for layer in range(fit.num_layers)] == fit.model.taxonomy.names


def test_a_checkpoint_without_the_setting_goes_on_in_the_papers_form(corpus, tmp_path):
    path, settings = tmp_path / "a.ppk", {"taxonomy": TRUE, "hidden_dim": 4, "embedding_dim": 4, "threads": 1}
    engine, papers = SVI(4, start="random"), {"knowledge": "paper", "amortised": True}
    with tiny.ctrl_c_at(2), pytest.raises(pt.Interrupted):
        pt.fit("topicnet", corpus, engine, checkpoint=path, **papers, **settings)
    content = storage.read(path, FORMAT)
    for name in ("knowledge", "amortised", "background"):
        del content["identity"][f"the model's {name}"]
    storage.write(path, content, FORMAT)
    with tiny.ctrl_c_at(2), pytest.raises(pt.Interrupted):  # and from the checkpoint that this one leaves
        pt.fit("topicnet", corpus, engine, checkpoint=path, **settings)
    resumed = pt.fit("topicnet", corpus, engine, checkpoint=path, **settings)
    tiny.assert_same(resumed, pt.fit("topicnet", corpus, engine, **papers, **settings))
