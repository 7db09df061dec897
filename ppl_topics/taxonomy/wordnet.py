"""WordNet's noun hierarchy (Princeton University), through nltk."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any

from ppl_topics.corpus.text.wordnet import load_wordnet

_MOST_KINDS = 2000
_SHALLOWEST = 4  # steps from `entity`; above that lie concepts such as `object`, `whole` and `relation`


def _wordnet() -> Any:
    return load_wordnet("give a taxonomy of your own")


def ancestors(words: Iterable[str]) -> dict[str, list[str]]:
    """For each word that is a noun, the concepts above its first sense, from just below `entity` downwards."""
    wordnet, paths = _wordnet(), {}
    for word in words:
        path, concepts = [], wordnet.synsets(word, wordnet.NOUN)[:1]
        while concepts:
            path.append(concept := min(concepts, key=lambda synset: synset.name()))  # nltk's order varies between runs
            concepts = concept.hypernyms() + concept.instance_hypernyms()
        if len(path) > 2:
            paths[word] = [concept.name() for concept in reversed(path[1:-1])]
    return paths


@dataclass(frozen=True)
class Sense:
    """One meaning of a word."""

    usual: float  # its share of the word's uses
    gloss: frozenset[str]
    concepts: frozenset[str]  # what it is a kind, a part or a member of, and its field


@cache
def senses(word: str) -> list[Sense]:
    """An adjective stands for its noun, as lunar does for moon. A verb has at most a field."""
    wordnet = _wordnet()
    forms = {word, *(form for part in "nvar" for form in wordnet._morphy(word, part))}
    lemmas = [
        max(found, key=lambda lemma: lemma.count())
        for synset in dict.fromkeys(wordnet.synsets(word))
        if (found := [lemma for lemma in synset.lemmas() if lemma.name().lower() in forms])
    ]
    uses = [lemma.count() + 2 / place for place, lemma in enumerate(lemmas, 1)]
    pairs = zip(uses, lemmas, strict=True)
    return [Sense(use / sum(uses), gloss(lemma.synset().name()), _concepts(lemma)) for use, lemma in pairs]


@cache
def base_form(word: str) -> str:
    return str(min(_wordnet()._morphy(word, "n") or _wordnet()._morphy(word, "v"), key=len, default=word))


def gloss(name: str) -> frozenset[str]:
    """The base forms of the words that define and illustrate a concept, and that define those just above it."""
    synset = _wordnet().synset(name)
    near = synset, *synset.hypernyms(), *synset.instance_hypernyms(), *synset.topic_domains()
    text = " ".join([*synset.examples(), *(part for each in near for part in (each.definition(), *each.lemma_names()))])
    return frozenset(map(base_form, re.findall("[a-z]{3,}", text.lower())))


def _concepts(lemma: Any) -> frozenset[str]:
    synset = lemma.synset()
    meant = [synset, *(noun.synset() for noun in lemma.pertainyms()), *synset.topic_domains()]
    nouns = [each for each in meant if each.pos() == "n"]
    wholes = (whole.name() for noun in nouns for whole in noun.part_holonyms() + noun.member_holonyms())
    return frozenset(name for name in wholes if depth(name) >= _SHALLOWEST).union(*(lineage(n.name()) for n in nouns))


@cache
def lineage(name: str) -> frozenset[str]:
    """A concept, all that it is a kind of, and their fields, short of the most general."""
    concept = _wordnet().synset(name)
    above = (lineage(parent.name()) for parent in concept.hypernyms() + concept.instance_hypernyms())
    own = (each.name() for each in (concept, *concept.topic_domains()))
    return frozenset(each for each in own if depth(each) >= _SHALLOWEST).union(*above)


@cache
def depth(name: str) -> int:
    return int(_wordnet().synset(name).max_depth())


@cache
def is_vague(name: str) -> bool:
    """Whether it has thousands of kinds, as `artifact` and `person` do."""
    kinds = _wordnet().synset(name).closure(lambda concept: concept.hyponyms())
    with warnings.catch_warnings(action="ignore"):  # nltk warns when it meets a kind by a second path
        return next(islice(kinds, _MOST_KINDS, None), None) is not None
