"""Words that a user names: seed words, and the look-up that anchor words share with them."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ppl_topics.errors import InputError

SeedWords = Sequence[str | Sequence[str]] | Mapping[str, str | Sequence[str]]


def word_groups(name: str, groups: Any) -> list[list[str]]:
    """Lists of distinct words. A lone word stands for a list of one."""
    groups = [groups] if isinstance(groups, str) else groups
    try:
        lists = [[group] if isinstance(group, str) else list(group) for group in groups]
    except TypeError:
        lists = [[]]
    if not all(words and all(isinstance(word, str) for word in words) for words in lists):
        raise InputError(f'{name} must hold words or lists of words, such as ["space", ["god", "bible"]]')
    return [list(dict.fromkeys(map(str, words))) for words in lists]


def word_columns(role: str, groups: Iterable[Sequence[str]], vocabulary: Sequence[str]) -> list[list[int]]:
    column = {word: i for i, word in enumerate(vocabulary)}

    def find(word: str) -> int:
        if word not in column:
            near = " or ".join(map(repr, difflib.get_close_matches(word.lower(), vocabulary)))
            raise InputError(
                f"the {role} word {word!r} is not in the vocabulary; use {near or 'a word that is'}, "
                "or keep it there by changing the stop words, min_df or max_df"
            )
        return column[word]

    return [[find(word) for word in words] for words in groups]
