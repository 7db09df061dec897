"""The `Corpus`: sparse counts with one row per input document."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import sparse

from ppl_topics.corpus import checks, splitting
from ppl_topics.corpus.covariates import encode
from ppl_topics.corpus.embeddings import SentenceEncoder, checked_embeddings
from ppl_topics.corpus.files import bags
from ppl_topics.corpus.notes import Account
from ppl_topics.corpus.text import negation, sentences
from ppl_topics.corpus.text.preprocessor import Preprocessor, Tokenizer
from ppl_topics.corpus.text.recipe import Recipe, token_totals, with_phrases
from ppl_topics.corpus.text.segmenting import is_unspaced, refuse_unsegmented
from ppl_topics.corpus.text.stop_words import language_name, stop_list
from ppl_topics.corpus.text.tallies import count_tokens
from ppl_topics.corpus.vocabulary import DEFAULT_WORDS, Limits, Projection
from ppl_topics.errors import InputError, share, whole

SHORT = 15  # tokens in the mean document
#: Columns by name; as a mapping, each with its kind, "number" or "category".
Covariates = str | Iterable[str] | Mapping[str, str | None] | None


@dataclass(frozen=True, eq=False, repr=False)
class Corpus:
    """Documents as word counts, a row for each in input order. Make one with `read` or one of the `from_` methods.

    `corpus[rows]` takes a slice, row numbers or a mask. A corpus keeps the counts of every token, also of those outside
    its own vocabulary. So a test corpus loses no word that a fitted model knows, and a split can choose its vocabulary
    from the training documents alone.

    Attributes:
        preprocessor: How text became words: its `languages`, `stop_words` and `phrases`.
        labels: (D,) what each document is or scores, with `None` where that is missing.
        covariates: (D, C) numbers that describe the documents.
        columns: A table's other columns, unchanged, by name.
        texts: (D,) the documents as they were given, if they were given as text.
        skipped: A sentence for each thing that reading passed over, such as a title or a total.
        source_rows: (D,) each document's row in its file, as a spreadsheet or editor numbers it.
        sources: (D,) if these are passages, the number of the document that each was cut from.
        embeddings: (D, E) sentence embeddings, with zeros for a document that has none.
        encoder: What made the embeddings, or is to make them.
        projected: Whether the covariates stand for the embeddings, and so could give a text away.

    Examples:
        >>> corpus.counts.shape == (len(corpus), len(corpus.vocabulary))
        True
        >>> len(corpus[:10]), list(corpus.columns)
        (10, ['year', 'president', 'party'])
    """

    _all_counts: sparse.csr_matrix
    _all_words: list[str]
    _choice: Limits | list[str]  # a rule for the vocabulary, or the vocabulary itself
    preprocessor: Preprocessor
    labels: np.ndarray | None = None
    covariates: np.ndarray | None = None
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    texts: np.ndarray | None = None
    _own_phrases: bool = False  # whether the preprocessor's phrases were learned from these very documents
    skipped: tuple[str, ...] = ()
    source_rows: np.ndarray | None = None
    sources: np.ndarray | None = None
    embeddings: np.ndarray | None = None
    encoder: SentenceEncoder | None = None
    projected: bool = False
    _limits: Limits | None = None  # those that chose the vocabulary, if these are some of a corpus's documents

    @classmethod
    def from_texts(
        cls,
        texts: Iterable[str | None],
        labels: Iterable[Any] | None = None,
        *,
        covariates: Any = None,
        language: str | Iterable[str] | None = None,
        stop_words: str | Iterable[str] | None = "auto",
        more_stop_words: Iterable[str] = (),
        keep_words: Iterable[str] = (),
        lowercase: bool = True,
        min_length: int = 2,
        keep_numbers: bool = False,
        lemmatize: bool = False,
        stem: bool = False,
        phrases: bool = False,
        remove_boilerplate: bool = False,
        negation: bool | None = None,
        tokenizer: Tokenizer | None = None,
        passages: int | None = None,
        min_df: float | None = None,
        max_df: float | None = None,
        max_words: int | None = DEFAULT_WORDS,
        preprocessor: Preprocessor | None = None,
    ) -> Self:
        """Cut texts into words, and count them. `notes` then says what was detected and removed.

        Args:
            texts: One for each document. `None` is an empty one.
            labels: One for each document; `None` or NaN if it is missing.
            covariates: (D, C) numbers that describe the documents.
            language: A name or two-letter code, or several. By default it is detected.
            stop_words: "auto" for the language's; or a language, a list, or `None`.
            more_stop_words: Words to remove as well.
            keep_words: Words that no stop list, length or frequency limit removes.
            lowercase: Whether to ignore case.
            min_length: In characters. A Chinese character or a Korean syllable counts as two.
            keep_numbers: Keep plain numbers and times of day, such as 1984, 3.14 and 10pm.
            lemmatize: Count dictionary forms, in the main language.
            stem: Count stems, by nltk's Snowball stemmer for the main language. It has 15 languages.
            phrases: Join pairs such as happy_hour: neighbours in 5 documents or more, with an NPMI of at least 0.5.
            remove_boilerplate: Take out repeated sentences and placeholders.
            negation: Count "not very clean" as not_clean. Left out, that is done for supervised models alone.
            tokenizer: Your own function from a text to its tokens. The other options still apply.
            passages: Cut each document into passages of at most this many words.
            min_df: A word must be in this many documents (int), or this share of them (float). By default 1 below 100
                documents, 2 below 2,000, and then 5.
            max_df: The most, likewise. By default there is no limit below 2,000 documents, and then it is 0.5.
            max_words: Keep this many of the most frequent words, or with `None` all.
            preprocessor: A fit's, in place of the options from `language` to `negation`.

        Returns:
            A corpus with a row for each text or passage.

        Examples:
            >>> pt.Corpus.from_texts(["The ships sailed.", "A ship sails!"], language="en", stem=True).vocabulary
            ['sail', 'ship']
        """
        limits = Limits(min_df, max_df, max_words)
        kept = np.fromiter(checks.checked_texts(texts), object)
        if preprocessor is not None:
            preprocessor = preprocessor.with_tokenizer(tokenizer)
            corpus = cls(*preprocessor.count(kept), limits, preprocessor, texts=kept)
        else:
            words = language, stop_words, more_stop_words, lowercase, min_length, keep_numbers
            recipe = Recipe(*words, lemmatize, stem, phrases, tokenizer, keep_words, remove_boilerplate, negation)
            counted, made = recipe.count(lambda preprocessor: preprocessor.count(kept), lambda: kept)
            corpus = cls(*counted, limits, made.recording(**vars(limits)), texts=kept, _own_phrases=phrases)
        return corpus.with_data(labels, covariates).in_passages(passages)

    @classmethod
    def from_tokens(
        cls,
        documents: Iterable[Iterable[str]],
        labels: Iterable[Any] | None = None,
        *,
        covariates: Any = None,
        stop_words: Iterable[str] | None = None,
        keep_words: Iterable[str] = (),
        min_df: float = 1,
        max_df: float = 1.0,
        max_words: int | None = None,
    ) -> Self:
        """Count lists of tokens as they are. Nothing is dropped unless asked.

        Args:
            documents: A list of tokens for each.
            labels: One for each document; `None` or NaN if it is missing.
            covariates: (D, C) numbers that describe the documents.
            stop_words: Words to remove, or a language.
            keep_words: Words that no limit removes.
            min_df: As in `from_texts`.
            max_df: As in `from_texts`.
            max_words: As in `from_texts`.

        Returns:
            A corpus with a row for each list.

        Examples:
            >>> pt.Corpus.from_tokens([["tax", "cut", "tax"], ["war"]])
            Corpus(2 documents, 3 words, 4 tokens, 0 empty)
        """
        if isinstance(stop_words, str):
            stop_words = stop_list(language_name(stop_words))
        limits = Limits(min_df, max_df, max_words)
        counts, words = count_tokens(checks.checked_tokens(documents))
        preprocessor = Preprocessor.matching(words, () if stop_words is None else stop_words)
        preprocessor = replace(preprocessor, keep_words=frozenset(checks.as_list("keep_words", keep_words)))
        return cls(counts, words, limits, preprocessor).with_data(labels, covariates)

    @classmethod
    def from_counts(
        cls, matrix: Any, vocabulary: Iterable[str], labels: Iterable[Any] | None = None, *, covariates: Any = None
    ) -> Self:
        """Take word counts that something else made, such as scikit-learn's `CountVectorizer`.

        Args:
            matrix: (D, V) whole numbers, sparse or dense.
            vocabulary: The word of each column.
            labels: One for each document; `None` or NaN if it is missing.
            covariates: (D, C) numbers that describe the documents.

        Returns:
            A corpus whose columns are the matrix's.

        Examples:
            >>> pt.Corpus.from_counts([[2, 0], [1, 3]], ["tax", "war"]).lengths.tolist()
            [2, 4]
        """
        words = checks.checked_words(vocabulary)
        counts = checks.checked_counts(matrix, len(words))
        return cls(counts, words, words, Preprocessor.matching(words)).with_data(labels, covariates)

    @classmethod
    def from_gensim(
        cls, corpus: Any, dictionary: Any, labels: Iterable[Any] | None = None, *, covariates: Any = None
    ) -> Self:
        """Take gensim's bags of words.

        Args:
            corpus: A list of (word id, count) pairs for each document.
            dictionary: gensim's `Dictionary`, or a list of the words.
            labels: One for each document; `None` or NaN if it is missing.
            covariates: (D, C) numbers that describe the documents.

        Returns:
            A corpus whose columns are the ids.

        Examples:
            >>> pt.Corpus.from_gensim([[(0, 2)], [(0, 1), (1, 3)]], ["tax", "war"]).counts.toarray().tolist()
            [[2, 0], [1, 3]]
        """
        pairs = bags.from_pairs(checks.as_list("corpus", corpus), bags.words_of(dictionary))
        return cls.from_counts(*pairs, labels, covariates=covariates)

    @classmethod
    def from_frame(
        cls,
        frame: Any,
        text: str | None = None,
        label: str | None = None,
        *,
        covariates: Covariates = None,
        **options: Any,
    ) -> "Corpus":
        """Take a pandas frame. Its other columns are kept, for formulas, reports and tables.

        Args:
            frame: A row for each document.
            text: The column of text; by default the one called "text", or the only one.
            label: The column of labels.
            covariates: Columns to code as numbers; or a mapping from each to its kind, "number" or "category".
            **options: Those of `from_texts`; and `embeddings`, a column with a vector in each cell.

        Returns:
            A corpus in the frame's order.

        Examples:
            >>> pt.Corpus.from_frame(addresses, "text", covariates=["party"]).covariates.shape
            (7, 2)
        """
        from ppl_topics.corpus.reading import read_frame

        return read_frame(frame, text, label, covariates, options)

    @classmethod
    def read(
        cls,
        path: str | os.PathLike[str],
        text: str | None = None,
        label: str | None = None,
        *,
        covariates: Covariates = None,
        encoding: str | None = None,
        sheet: str | None = None,
        format: str | None = None,
        vocabulary: Any = None,
        **options: Any,
    ) -> "Corpus":
        """Read a table, a document per line, a folder of text files, another library's counts, or a store.

        Args:
            path: The file or folder.
            text: As in `from_frame`.
            label: As in `from_frame`.
            covariates: As in `from_frame`.
            encoding: Of a text file. By default it is detected.
            sheet: Of a workbook; by default the only one that has the text column.
            format: "lines", "mallet" or a format of counts, where the file's name and content do not tell.
            vocabulary: For counts, a list of the words or a file of them.
            **options: Those of `from_frame` and `from_texts`.

        Returns:
            A corpus in the file's order. Its `skipped` lists whatever was passed over.

        Examples:
            >>> addresses.to_csv("addresses.csv", index=False)
            >>> len(pt.Corpus.read("addresses.csv", text="text", label="party"))
            7
        """
        from ppl_topics.corpus.reading import read_file

        if hasattr(path, "columns"):
            return cls.from_frame(path, text, label, covariates=covariates, **options)
        options |= {"encoding": encoding, "sheet": sheet, "format": format, "vocabulary": vocabulary}
        return read_file(Path(path).expanduser(), text, label, covariates, options)

    @classmethod
    def prepare(
        cls,
        documents: str | os.PathLike[str] | Iterable[str | None],
        out: str | os.PathLike[str],
        text: str | None = None,
        *,
        threads: int | None = None,
        progress: bool = False,
        **options: Any,
    ) -> "Corpus":
        """Stream text of any size into a store on disk, and open it. `read` opens it again.

        Args:
            documents: A file, a folder, or any iterable of texts.
            out: Where to write the store.
            text: The column of text.
            threads: How many processes count; by default one a core.
            progress: Show progress on standard error.
            **options: Those of `read`.

        Returns:
            A corpus with the counts that `read` would give, which stay on disk.

        Examples:
            >>> len(pt.Corpus.prepare(addresses.text, "addresses.ppc", threads=1))
            7
        """
        from ppl_topics.corpus.store.preparing import prepare

        return prepare(documents, Path(out).expanduser(), text, threads, progress, options)

    @classmethod
    def of(cls, documents: Any, preprocessor: Preprocessor | None = None) -> "Corpus":
        """Make a corpus of whatever holds documents, as every function that takes them does.

        Args:
            documents: A corpus, a frame, texts or token lists.
            preprocessor: A fit's, to treat text as that fit's was treated.

        Returns:
            The corpus.

        Examples:
            >>> pt.Corpus.of([["tax", "cut"], ["war"]]).num_tokens
            3
        """
        if isinstance(documents, Corpus):
            return documents if preprocessor is None else documents._treated(preprocessor)
        if hasattr(documents, "columns"):
            return cls.from_frame(documents, preprocessor=preprocessor)
        if sparse.issparse(documents) or getattr(documents, "ndim", 1) > 1 or isinstance(documents, Mapping):
            raise InputError("give a Corpus or a list of texts; counts go through Corpus.from_counts with their words")
        documents = checks.as_list("documents", documents)
        if any(isinstance(document, list | tuple | np.ndarray) for document in documents):
            return cls.from_tokens(documents)
        return cls.from_texts(documents, preprocessor=preprocessor)

    @cached_property
    def vocabulary(self) -> list[str]:
        """The words, in column order."""
        if isinstance(self._choice, Limits):
            return self._choice.choose(self._all_counts, self._all_words, self.preprocessor)
        return list(self._choice)

    @cached_property
    def _projection(self) -> tuple[sparse.csr_matrix, np.ndarray]:
        if self._choice == self._all_words:
            self._all_counts.sort_indices()
            return self._all_counts, np.zeros(len(self), np.int64)
        return Projection(self._all_words, self.vocabulary, self.preprocessor)(self._all_counts)

    @property
    def counts(self) -> sparse.csr_matrix:
        """(D, V) int32 counts, with sorted columns. Do not change them in place."""
        return self._projection[0]

    @property
    def unknown(self) -> np.ndarray:
        """(D,) tokens ignored because they are outside the vocabulary. Stop words and the like do not count."""
        return self._projection[1]

    @cached_property
    def lengths(self) -> np.ndarray:
        """(D,) tokens in the vocabulary."""
        return np.asarray(self.counts.sum(1, dtype=np.int64)).ravel()

    @property
    def empty(self) -> np.ndarray:
        """(D,) flags of the documents that have no word left. They keep their rows."""
        return self.lengths == 0

    @property
    def num_tokens(self) -> int:
        """The sum of `lengths`."""
        return int(self.lengths.sum())

    @property
    def is_short(self) -> bool:
        """Whether documents have so few words, as headlines do, that those say little of what goes together."""
        return self.num_tokens < SHORT * int(np.count_nonzero(self.lengths))

    @property
    def covariate_names(self) -> list[str]:
        """A name for each column of `covariates`, if they were made from named columns."""
        coding = () if self.covariates is None else self.preprocessor.covariates
        return [name for covariate in coding for name in covariate.names]

    @property
    def notes(self) -> list[str]:
        """What a user should know about how the input became these counts."""
        return [*self.skipped, *map(str, self.account.notes)]

    @cached_property
    def account(self) -> Account:
        """What each option removed; `account.options()` is the table in a report's Method."""
        return Account(self)

    @cached_property
    def originals(self) -> np.ndarray:
        """(D,) the first document with the same words as each, as often. For all but copies, that is itself."""
        return splitting.originals(self._all_counts, self._all_words, self.preprocessor.accepts)

    @cached_property
    def groups(self) -> np.ndarray:
        """(D,) numbers of the groups that a split keeps whole: copies, and passages of one document."""
        return splitting.linked(self.originals, *([] if self.sources is None else [self.sources]))

    def __len__(self) -> int:
        return int(self._all_counts.shape[0])

    def __repr__(self) -> str:
        sizes = f"{len(self):,} documents, {len(self.vocabulary):,} words, {self.num_tokens:,} tokens"
        return f"Corpus({sizes}, {self.empty.sum():,} empty)"

    def __getitem__(self, rows: Any) -> Self:
        """The documents chosen by a slice, row numbers or a mask, with the same vocabulary."""
        some = self._rows(np.atleast_1d(np.arange(len(self))[rows]), self.vocabulary)
        return replace(some, _limits=self._choice) if isinstance(self._choice, Limits) else some

    def with_data(
        self,
        labels: Iterable[Any] | None = None,
        covariates: Any = None,
        *,
        embeddings: Any = None,
        encoder: Any = None,
    ) -> Self:
        """Attach labels, covariates or sentence embeddings.

        Args:
            labels: One for each document; `None` or NaN if it is missing.
            covariates: (D, C) numbers that describe the documents.
            embeddings: A (D, E) array or a .npy file. A row of zeros or NaN means that a document has none.
            encoder: The sentence-transformers model, or its name or folder, that made them or is to make them.

        Returns:
            The same documents with these. What is not given stays as it was.

        Examples:
            >>> corpus.with_data(covariates=corpus.lengths[:, None]).covariates.shape
            (331, 1)
        """
        given: dict[str, Any] = {}
        if labels is not None:
            given["labels"], name = checks.checked_column("labels", labels, len(self)), getattr(labels, "name", None)
            if name is not None or self.preprocessor.given.get("label"):
                given["preprocessor"] = self.preprocessor.recording(label=None if name is None else str(name))
        if covariates is not None:
            given["covariates"] = checks.checked_covariates(covariates, len(self))
            given["projected"] = False
        if embeddings is not None or encoder is not None:
            given["embeddings"] = None if embeddings is None else checked_embeddings(embeddings, len(self))
            given["encoder"] = None if encoder is None else SentenceEncoder.of(encoder)
        return replace(self, **given)

    def with_columns(self, columns: Any) -> Self:
        """Attach further columns, for formulas and settings to name.

        Args:
            columns: A frame or a dict, with a value for each document.

        Returns:
            The same documents with these columns too.

        Examples:
            >>> list(corpus.with_columns({"late": corpus.columns["year"] > 2008}).columns)
            ['year', 'president', 'party', 'late']
        """
        if not hasattr(columns, "items"):
            raise InputError(f"columns come as a frame or a dict, not as a {type(columns).__name__}")
        new = {
            str(name): checks.checked_column(f"values of {name}", cells, len(self)) for name, cells in columns.items()
        }
        return replace(self, columns=self.columns | new)

    def in_passages(self, size: int | None) -> Self:
        """Cut long documents into passages, at the ends of paragraphs or sentences where possible.

        Args:
            size: The most words in a passage, stop words included. `None` cuts nothing.

        Returns:
            A row for each passage, with its document's label, covariates and columns, and its number in `sources`.

        Examples:
            >>> pt.Corpus.from_texts(["Taxes fell. Wages rose.", "Peace came."]).in_passages(2).sources.tolist()
            [0, 0, 1]
        """
        if size is None:
            return self
        if self.texts is None:
            raise InputError("passages are cut from text, and these documents came as tokens or counts")
        if self.embeddings is not None and self.encoder is None:
            raise InputError("each passage needs an embedding of its own, so attach them after cutting the documents")
        size, numbers = whole("passages", size), list[int]()

        def cut(text: str) -> list[str]:
            numbers.append(len(passages := sentences.passages(text, size)))
            return passages

        texts = self._kept(passage for text in self.texts for passage in cut(text))
        sources = np.arange(len(self)) if self.sources is None else self.sources
        # Without its counts, of which a book would have a copy for each passage.
        bare = replace(self, sources=sources, _all_counts=sparse.csr_matrix((len(self), 0), dtype=np.int32))
        corpus = replace(bare, embeddings=None)._rows(np.repeat(np.arange(len(self)), numbers), self._choice)
        return replace(corpus, texts=texts)._recounted(self.preprocessor.recording(passages=size))

    def with_negation(self) -> Self:
        """Count "not clean" as not_clean, as a supervised model does before it is fitted.

        Returns:
            The texts counted again; or this corpus, if you gave `negation` or the vocabulary, or it has no texts.

        Examples:
            >>> "not_clean" in pt.Corpus.from_texts(["It was not clean."], language="en").with_negation().vocabulary
            True
        """
        made, limits = self.preprocessor, self._choice if isinstance(self._choice, Limits) else self._limits
        able = self.texts is not None and made.rules > 1 and not made.own_tokenizer and negation.known(made.languages)
        if made.negation is not None or limits is None or not able:
            return self
        corpus = self._recounted(replace(made, negation=True))
        if isinstance(self._choice, Limits):
            return corpus
        new = filter(corpus.preprocessor.pool, replace(corpus, _choice=limits).vocabulary)
        return replace(corpus, _choice=sorted({*self._choice, *new}))

    def _kept(self, texts: Iterable[str]) -> Any:
        return np.fromiter(texts, object)

    def with_vocabulary(self, vocabulary: Sequence[str], preprocessor: Preprocessor | None = None) -> Self:
        """Map the documents onto another vocabulary, by word.

        Args:
            vocabulary: The words of the new columns.
            preprocessor: The one that made that vocabulary, if texts are to be cut into words again.

        Returns:
            The same documents. Their `unknown` counts the tokens that have no column.

        Examples:
            >>> corpus.with_vocabulary(["tax", "war"]).counts.shape
            (331, 2)
        """
        preprocessor = preprocessor or self.preprocessor
        if self._choice == vocabulary and preprocessor == self.preprocessor:
            return self
        words = checks.checked_words(vocabulary)
        corpus = self._treated(preprocessor)._onto(words, preprocessor)
        raw = self.texts is not None and not preprocessor.own_tokenizer and corpus.preprocessor.rules == 1
        if raw and is_unspaced(words[:: 1 + len(words) // 50]) and corpus.unknown.sum() > corpus.num_tokens:
            refuse_unsegmented(token_totals((corpus._all_counts, corpus._all_words)))
        return corpus

    def _onto(self, vocabulary: list[str], preprocessor: Preprocessor) -> Self:
        return replace(self, _choice=vocabulary, _limits=None, preprocessor=preprocessor)

    def _treated(self, preprocessor: Preprocessor) -> Self:
        """With the tokens and covariates that `preprocessor` would have made. Tokens and counts stay as they came."""
        corpus, old = self, self.preprocessor
        if self.texts is not None and not preprocessor.guessed and not preprocessor.tokenizes_like(old):
            choice = self._choice if isinstance(self._choice, Limits) else Limits()
            corpus = replace(self._recounted(preprocessor), _choice=choice, _own_phrases=False)
        if preprocessor.covariates and preprocessor.covariates != old.covariates:
            given = None if old.covariates else self.covariates  # another coding's columns mean something else
            coded = replace(corpus.preprocessor, covariates=preprocessor.covariates)
            corpus = replace(corpus, preprocessor=coded, covariates=given)
            corpus = corpus.with_data(covariates=encode(coded.covariates, self.columns))
        return corpus

    def _recounted(self, preprocessor: Preprocessor) -> Self:
        counts, words = preprocessor.count(() if self.texts is None else self.texts)
        return replace(self, _all_counts=counts, _all_words=words, preprocessor=preprocessor)

    def split(self, test: Any = 0.2, seed: int = 0) -> tuple[Self, Self]:
        """Set some documents aside for testing.

        Frequency limits and phrases come from the training documents alone, so nothing of the test set leaks in.

        Args:
            test: A share of the documents, which is made up of whole `groups` unless there is only one. Or (D,) flags
                of the test documents, which are followed exactly.
            seed: Fixes the random draws.

        Returns:
            (train, test), each in input order and on one vocabulary.

        Examples:
            >>> early, late = corpus.split(corpus.columns["year"] > 2010)
            >>> len(early) + len(late) == len(corpus), early.vocabulary == late.vocabulary
            (True, True)
        """
        if np.ndim(test) == 0:
            if len(self) < 2:
                raise InputError("a split needs at least two documents")
            size = min(max(round(share("test", test) * len(self)), 1), len(self) - 1)
            test = splitting.held_out(self._divisible(2), size, whole("seed", seed, 0))
        test = np.asarray(test)
        if test.dtype != bool or test.shape != (len(self),):
            raise InputError(f"test must be a share, or {len(self)} flags that mark the test documents")
        train = self._rows(np.flatnonzero(~test), self._choice)
        if self._own_phrases and isinstance(self._choice, Limits) and train.texts is not None:
            size = sum(token_totals((train._all_counts, train._all_words)).values())
            train = train._recounted(with_phrases(self.preprocessor, train.texts, size))
        held_out = self._rows(np.flatnonzero(test), train.vocabulary)
        return train, held_out.with_vocabulary(train.vocabulary, train.preprocessor)

    def _divisible(self, parts: int) -> np.ndarray:
        """`groups`, or if there are too few to make this many parts, as much of them as can be kept."""
        keys = [self.groups, self.originals] + ([] if self.sources is None else [self.sources])
        found = (np.unique(key, return_inverse=True)[1] for key in keys)
        return next((groups for groups in found if groups.max() + 1 >= parts), np.arange(len(self)))

    def _rows(self, rows: np.ndarray, choice: Limits | list[str]) -> Self:
        counts, columns = self._take(rows)
        return replace(
            self,
            _all_counts=counts,
            _choice=choice,
            labels=None if self.labels is None else self.labels[rows],
            covariates=None if self.covariates is None else self.covariates[rows],
            columns=columns,
            texts=None if self.texts is None else self.texts[rows],
            source_rows=None if self.source_rows is None else self.source_rows[rows],
            sources=None if self.sources is None else self.sources[rows],
            embeddings=None if self.embeddings is None else self.embeddings[rows],
        )

    def _take(self, rows: np.ndarray) -> tuple[sparse.csr_matrix, dict[str, np.ndarray]]:
        return self._all_counts[rows], {name: values[rows] for name, values in self.columns.items()}
