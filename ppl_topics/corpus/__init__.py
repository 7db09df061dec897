"""Documents as sparse word counts."""

from ppl_topics.corpus.corpus import Corpus
from ppl_topics.corpus.demo import state_of_the_union
from ppl_topics.corpus.text.preprocessor import Preprocessor

__all__ = ["Corpus", "Preprocessor", "state_of_the_union"]
