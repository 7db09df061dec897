"""The numbers and texts that the page draws, as JSON data. Each part has a budget, which keeps the page under 5 MB."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ppl_topics.effects.clusters import Clusters
from ppl_topics.effects.means import GroupShares, group_shares
from ppl_topics.effects.proportions import Unshrunk
from ppl_topics.errors import InputError
from ppl_topics.results import Fit
from ppl_topics.results.ranking import top_columns, without_pools
from ppl_topics.viz import disk, estimates, examples, layout, words
from ppl_topics.viz.groups import Groups
from ppl_topics.viz.shares import Reading

Data = dict[str, Any]

# Budgets, for all topics together.
_EXCERPT_BYTES, _GROUP_CELLS, _EFFECT_CELLS, _TABLE_CELLS, _SEARCHED_WORDS = 900_000, 110_000, 15_000, 12_000, 20_000
_SHOWN_WORDS, _TRACE_POINTS, _DISK_WORDS, _SEARCHED_FORMS = 15, 400, 600, 30_000
_WEIGHTS = np.linspace(0, 1, 11)  # the stops of the page's λ control
_PARTS = 100_000  # shares by group are whole numbers of these parts, which is short to write


def encoded(content: Any) -> str:
    """JSON that cannot end the script element around it."""
    return json.dumps(content, ensure_ascii=False, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c")


def rounded(values: Any, digits: int = 4) -> Any:
    """Nested lists of numbers with this many significant digits, and None for those that are not finite."""
    values = np.asarray(values, np.float64)
    flat = [float(f"{value:.{digits}g}") if abs(value) < np.inf else None for value in values.ravel().tolist()]
    return np.array(flat, object).reshape(values.shape).tolist()


def clipped(text: Any, size: int = 80) -> str:
    text = str(text)
    return text if len(text) <= size else text[: size - 1] + "…"


def shortened(names: Sequence[str], size: int = 80) -> list[str]:
    """Names cut to `size`. Those that would read alike keep their ends, as do paths that begin alike."""
    alike = Counter(clipped(name, size) for name in set(names))
    heads = Counter(head for name in set(names) for head in (name, name.rpartition("/")[0]) if head)

    def cut(name: str) -> str:
        head, _, tail = name.rpartition("/")
        if len(name) > size and heads[head] > 1:
            return f"…/{clipped(tail, size - 2)}"
        if alike[clipped(name, size)] > 1:
            return f"{name[: size // 3]}…{name[size // 3 + 1 - size :]}"
        return clipped(name, size)

    short = list(map(cut, names))
    same = Counter(dict(zip(names, short, strict=True)).values())
    return [each if same[each] == 1 else name for name, each in zip(names, short, strict=True)]


class Content:
    """Topics of every layer stand in one list, bottom first, and the other parts refer to them by their place in it."""

    def __init__(self, fit: Fit, readings: list[Reading]) -> None:
        self.fit, self.readings = fit, readings
        *self.offsets, self.size = accumulate(map(len, fit.inferencer.topics), initial=0)

    def topics(self) -> Data:
        """The topics, whose `words` are places in one short `vocabulary`, and each layer's p(word) over that."""
        topics: list[Data] = []
        marginals = []
        for layer in range(self.fit.num_layers):
            weights, shares = self.fit.topic_word(layer), self.readings[layer].shares if self.readings else None
            marginals.append(words.overall(weights, shares))
            notes = {name: cells for name, cells in self.fit.topic_notes(layer).items() if name != "name"}
            names = shortened(replace(self.fit, names={}, forms=self.fit.word_forms).topic_names(layer), 120)
            similar, stability = _similar(weights), rounded(self.fit.stability(layer))
            for number, wording in enumerate(self._wordings(without_pools(weights, self.fit), marginals[layer])):
                topic = {
                    "layer": layer,
                    "number": number,
                    "name": self.fit.names.get((layer, number), ""),
                    "namings": self.fit.namings.get((layer, number), 0),
                    "fallback": names[number],
                    "stability": stability[number],
                    "share": None if shares is None else rounded(shares[number]),
                    "notes": {name: _cell(cells[number]) for name, cells in notes.items() if cells[number] != ""},
                    "similar": [self.offsets[layer] + other for other in similar[number]],
                }
                topics.append(topic | wording)
        listed = np.unique(np.concatenate([topic["words"] for topic in topics]))
        return {
            "topics": [topic | {"words": np.searchsorted(listed, topic["words"]).tolist()} for topic in topics],
            "vocabulary": [clipped(self.fit.whole_words[word], 60) for word in listed],
            "forms": self._forms(listed),
            "stemmed": self.fit.preprocessor.stem,
            "overall": [rounded(marginal[listed], 3) for marginal in marginals],
        }

    def _forms(self, listed: np.ndarray) -> list[list[str]]:
        """For each word, its stem or lemma and its other forms; nothing if the fit has words as they were written."""
        if not (self.fit.preprocessor.stem or self.fit.preprocessor.lemmatize):
            return []
        most, bases = max(_SEARCHED_FORMS // len(listed), 2), (self.fit.vocabulary[word] for word in listed)
        return [[clipped(form, 60) for form in (base, *self.fit.word_forms.get(base, [])[1:most])] for base in bases]

    def _wordings(self, weights: np.ndarray, marginal: np.ndarray) -> Iterator[Data]:
        """Each topic's likeliest words, to be searched, and those that rank at some λ. `ranking` has their places."""
        shown = min(max(9000 // self.size, 5), _SHOWN_WORDS)
        likeliest = top_columns(weights, min(max(_SEARCHED_WORDS // self.size, 10), 300))
        rankings = words.ranked(weights, marginal, _WEIGHTS, shown)
        for row, floor, top, ranking in zip(weights, words.floors(weights), likeliest, rankings, strict=True):
            top = top[(row[top] > floor) & ((row[top] > marginal[top] / 2) | (np.arange(len(top)) < 10))]
            places, own = pd.factorize(np.concatenate([top, ranking.ravel()]))
            ranking = places[len(top) :].reshape(ranking.shape)
            yield {"words": own, "weights": rounded(row[own], 3), "ranking": ranking.tolist()}

    def examples(self, excerpts: bool, titles: np.ndarray | None) -> list[list[Data]]:
        count = int(np.clip(1500 // self.size, 1, 4))
        room = _EXCERPT_BYTES // (self.size * count)
        found, finder = [], examples.Finder(self.fit.preprocessor)
        for layer, reading in enumerate(self.readings):
            weights = self.fit.topic_word(layer)
            marginal, likely = words.overall(weights, reading.shares), top_columns(weights, 100)
            top = likely[:, :25]
            for topic, rows in enumerate(examples.typical_rows(reading, count)):
                favoured = top[topic][weights[topic, top[topic]] > marginal[top[topic]] / 2]
                is_own = finder.of(self.fit.vocabulary[word] for word in favoured)
                rows = [row for row in rows if reading.corpus.counts[row][:, likely[topic]].nnz]  # not by the prior
                found.append([{"row": row, "share": rounded(reading.proportions[row, topic], 2)} for row in rows])
                for example in found[-1]:
                    if titles is not None and titles[example["row"]] is not None:
                        example["title"] = clipped(titles[example["row"]], min(100, room // 8))
                    if excerpts:
                        example["text"] = _excerpt(reading, example["row"], is_own, room)
        return found

    def columns(self, columns: Iterable[Groups | str], asked: bool, clusters: Clusters | None) -> Data:
        """`columns` has the groups of each, or the reason why it has none."""
        shown, omitted, room = [], [], _GROUP_CELLS
        for groups in columns:
            if isinstance(groups, str):
                omitted.append(groups)
            elif (cells := max(len(groups.labels) * self.size, 1000)) <= room:
                shown.append(groups)
                room -= cells
            elif asked:
                raise InputError(f"with {self.size:,} topics the page has no room for column {groups.name!r} as well")
            else:
                omitted.append(f"column {groups.name!r} would make the page too large")
        reasons = [clipped(reason, 200) for reason in omitted]
        if not shown:
            return {"columns": [], "omitted": reasons}
        members = sparse.vstack([groups.members for groups in shown], "csr")  # one pass over the draws
        layers = [
            group_shares(Unshrunk(self.fit, reading.corpus, layer, reading.proportions), members, clusters)
            for layer, reading in enumerate(self.readings)
        ]
        notes = [f"Intervals are clustered by {clusters.name}."] if clusters else []
        notes += dict.fromkeys(note for found in layers for note in found.notes)
        return {"columns": list(self._shares_by(shown, layers)), "omitted": reasons, "parts": _PARTS, "caveats": notes}

    def _shares_by(self, columns: list[Groups], layers: list[GroupShares]) -> Iterator[Data]:
        parts = np.dstack([(found.means, found.margins) for found in layers])
        parts = np.nan_to_num(np.rint(_PARTS * parts), nan=-1)  # which stands for no interval
        ends = np.cumsum([len(groups.labels) for groups in columns])
        for groups, (means, margins) in zip(columns, np.split(parts.astype(int), ends[:-1], 1), strict=True):
            yield {
                "name": clipped(groups.name),
                "labels": shortened(groups.labels),
                "guess": groups.guess,
                "sizes": groups.sizes.tolist(),
                "times": None if groups.times is None else groups.times.astype(np.float64).tolist(),
                "dated": groups.times is not None and groups.times.dtype.kind == "M",
                "missing": int((~self.readings[0].corpus.empty & (groups.members.getnnz(0) == 0)).sum()),
                "shares": means.T.tolist(),
                "margins": margins.T.tolist(),
            }

    def pictures(self) -> Data:
        """Those that this kind of fit has."""
        found = {}
        for picture in (self.graph, self.disk, self.effects, self.trace):
            with suppress(InputError):
                found[picture.__name__] = picture()
        return found

    def graph(self) -> Data:
        drawn = layout.layout(self.fit)
        return {
            "nodes": [[self._index(topic), *place] for topic, place in drawn.places.items()],
            "edges": [
                [self._index(edge.parent), self._index(edge.child), rounded(edge.strength, 2), edge.main]
                for edge in drawn.edges
            ],
        }

    def disk(self) -> Data:
        drawn = disk.poincare_disk(self.fit, 3)
        labelled = [[clipped(word, 60), *rounded(point, 6)] for word, point in drawn.words.items()]
        return {
            "topics": rounded(np.vstack(drawn.topics), 6),
            "words": labelled[:_DISK_WORDS],
            "lines": rounded(drawn.lines, 5),
            "method": drawn.method,
        }

    def effects(self) -> Data:
        found, most = estimates.effects(self.fit), max(1, _EFFECT_CELLS // self.size)
        return {
            "outcomes": [clipped(name) for name in found.outcomes[:most]],
            "more": len(found.outcomes[most:]),
            "label": found.label and clipped(found.label),
            "unit": clipped(found.unit, 80),
            "values": rounded(found.values[:most], 3),
            "interval": None if found.interval is None else rounded(found.interval[:, :most], 3),
        }

    def trace(self) -> Data:
        found = estimates.trace(self.fit)
        some = np.unique(np.linspace(0, len(found.steps) - 1, _TRACE_POINTS).round().astype(int))
        return vars(found) | {"steps": found.steps[some].tolist(), "values": rounded(found.values[:16, some], 8)}

    def _index(self, topic: layout.Topic) -> int:
        return int(self.offsets[topic[0]] + topic[1])


def flat(frame: pd.DataFrame) -> pd.DataFrame:
    """With its index as a column, unless that only counts the rows."""
    return frame.reset_index(drop=frame.index.names == [None] and frame.index.dtype.kind == "i")


def table(title: str, frame: pd.DataFrame) -> Data:
    frame = flat(frame)
    rows = frame.head(_TABLE_CELLS // max(frame.shape[1], 1)).itertuples(index=False)
    cells = [[_cell(cell) for cell in row] for row in rows]
    return {
        "title": title,
        "columns": [clipped(name) for name in frame],
        "rows": cells,
        "more": len(frame) - len(cells),
    }


def _cell(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return rounded(value, 6)
    return value if isinstance(value, int) else None if value is None or value is pd.NA else clipped(value, 120)


def _similar(topics: np.ndarray) -> list[list[int]]:
    """Each topic's three nearest, by the correlation of √p. By plain distance, an empty topic is near every other."""
    roots = np.sqrt(topics, dtype=np.float32)
    roots -= roots.mean(1, keepdims=True)
    roots /= np.linalg.norm(roots, axis=1, keepdims=True).clip(1e-6)
    nearest = top_columns(roots @ roots.T, 4).tolist()
    return [[other for other in row if other != topic][:3] for topic, row in enumerate(nearest)]


def _excerpt(reading: Reading, row: int, is_own: Callable[[str], bool], room: int) -> list[str]:
    """A passage of at most `room` bytes; or, of a document that came as counts, its commonest words."""
    corpus = reading.corpus
    text = " · ".join(_commonest(reading, row)) if corpus.texts is None else examples.masked(str(corpus.texts[row]))
    size = min(380, room)
    while True:
        parts = examples.marked(examples.passage(text, is_own, size), is_own)
        if size <= 10 or len(encoded(parts).encode(errors="replace")) <= room:
            return parts
        size = size * 2 // 3


def _commonest(reading: Reading, row: int) -> Iterator[str]:
    counts = reading.corpus.counts[row]
    return (reading.corpus.vocabulary[word] for word in counts.indices[np.argsort(-counts.data, kind="stable")[:30]])
