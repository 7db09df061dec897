"""WordNet's noun hierarchy (Princeton University), through nltk."""

from collections.abc import Iterable

from ppl_topics.corpus.text.wordnet import load_wordnet


def ancestors(words: Iterable[str]) -> dict[str, list[str]]:
    """For each word that is a noun, the concepts above its first sense, from just below `entity` downwards."""
    wordnet, paths = load_wordnet("give a taxonomy of your own"), {}
    for word in words:
        path, concepts = [], wordnet.synsets(word, wordnet.NOUN)[:1]
        while concepts:
            path.append(concept := min(concepts, key=lambda synset: synset.name()))  # nltk's order varies between runs
            concepts = concept.hypernyms() + concept.instance_hypernyms()
        if len(path) > 2:
            paths[word] = [concept.name() for concept in reversed(path[1:-1])]
    return paths
