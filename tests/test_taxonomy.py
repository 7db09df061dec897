import networkx as nx
import nltk.corpus
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ppl_topics as pt
from ppl_topics.taxonomy import read_graph, topic_tree, wordnet

EDGES = [
    ("all", "life"), ("all", "made"), ("life", "pet"), ("life", "plant"), ("made", "tool"), ("made", "unused"),
    ("pet", "Cat"), ("pet", "dog"), ("plant", "oak"), ("tool", "saw"), ("made", "glass"), ("unused", "absent"),
]  # fmt: skip
WORDS = ["cat", "dog", "glass", "oak", "other", "saw"]


def paths(tree, words):
    found = {}
    for word, node in zip(words, tree.parents[0], strict=True):
        if node >= 0:
            found[word] = []
            for layer, names in enumerate(tree.names):
                found[word].insert(0, names[node])
                node = tree.parents[layer + 1][node] if layer + 1 < len(tree.names) else None
    return found


def test_a_users_tree_is_pruned_levelled_and_loses_its_root():
    assert paths(topic_tree(EDGES, WORDS), WORDS) == {
        "cat": ["life", "pet"], "dog": ["life", "pet"], "oak": ["life", "plant"], "saw": ["made", "tool"],
        "glass": ["made", "made"],
    }  # fmt: skip


def test_widths_keep_the_top_levels_and_the_largest_concepts():
    assert topic_tree(EDGES, WORDS, [5]).names == [["life", "made"]]
    assert paths(topic_tree(EDGES, WORDS, [1, 2]), WORDS) == {"cat": ["life", "pet"], "dog": ["life", "pet"]}


@pytest.mark.parametrize(("name", "header", "mark"), [("a.tsv", "Parent\tChild\r\n", "\t"), ("a.csv", "", ", ")])
def test_files_and_graphs_give_the_same_tree(tmp_path, name, header, mark):
    (tmp_path / name).write_text(
        header + "".join(f"{a}{mark}{b}\r\n" for a, b in EDGES), encoding="utf-8-sig", newline=""
    )
    assert topic_tree(tmp_path / name, WORDS) == topic_tree(nx.DiGraph(EDGES), WORDS) == topic_tree(EDGES, WORDS)


@given(
    st.lists(st.integers(0, 99), min_size=1, max_size=25),
    st.none() | st.lists(st.integers(1, 4), min_size=1, max_size=4),
)
def test_every_concept_has_a_child_and_one_parent(choices, widths):
    edges = [(str(choice % child), str(child)) for child, choice in enumerate(choices, 1)]
    tree = topic_tree(edges, [str(i) for i in range(len(choices) + 1)], widths)
    assert all(
        set(parents) - {-1} == set(range(width)) for parents, width in zip(tree.parents, tree.widths, strict=True)
    )
    assert all(min(parents) >= 0 for parents in tree.parents[1:])
    assert all(width <= most for width, most in zip(tree.widths, widths or tree.widths, strict=True))


def test_faulty_trees_are_named():
    with pytest.raises(pt.InputError, match="cycle: life -> pet -> life"):
        topic_tree([*EDGES, ("pet", "life")], WORDS)
    with pytest.raises(pt.InputError, match="shares no word"):
        topic_tree(EDGES, ["zebra"])
    with pytest.raises(pt.InputError, match="directed"):
        read_graph(nx.Graph(EDGES))


def test_a_concept_may_have_the_name_of_one_of_its_words():
    edges = [("sport", "hockey"), ("hockey", "hockey"), ("hockey", "puck"), ("hockey", "sport"), ("sport", "golf"),
             ("golf", "golf"), ("art", "opera"), ("opera", "opera"), ("opera", "aria")]  # fmt: skip
    words = ["aria", "golf", "hockey", "puck", "sport"]
    hockey = dict.fromkeys(words[2:], ["sport", "hockey"])  # noqa: RUF024
    for order in (edges, edges[::-1]):
        assert paths(topic_tree(order, words), words) == {"aria": ["art", "opera"], "golf": ["sport", "golf"]} | hockey


def test_wordnet():
    words = ["dogs", "cat", "hammer", "justice", "quickly", "xyzzy"]
    found = paths(topic_tree("wordnet", words, [9] * 6), words)
    assert found.keys() == {"dogs", "cat", "hammer", "justice"}
    assert found["dogs"] == found["cat"]
    assert (found["cat"][0], found["cat"][-1]) == ("physical_entity.n.01", "animal.n.01")
    assert found["justice"][0] == "abstraction.n.06"
    assert found["hammer"][:3] == found["cat"][:3]


def test_offline_the_error_says_what_to_run(monkeypatch):
    asked = []
    monkeypatch.setattr(nltk.data, "path", [])
    monkeypatch.setattr(nltk, "download", lambda name, **_: asked.append(name))
    with pytest.raises(pt.InputError, match=r"python -m nltk\.downloader wordnet"):
        wordnet.load_wordnet.__wrapped__("")
    assert asked == ["wordnet"]
