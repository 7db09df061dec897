"""Several engines, models or sizes on one split, scored by one estimator."""

import inspect
import itertools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ppl_topics import catalog, evaluation
from ppl_topics.corpus import Corpus
from ppl_topics.diagnostics.findings import records
from ppl_topics.errors import InputError, whole
from ppl_topics.inference import NUTS, SVI, Engine, Gibbs
from ppl_topics.inference.starts.choice import check_start
from ppl_topics.models import TopicModel
from ppl_topics.results import Fit, match_topics
from ppl_topics.results.alignment import matched_similarities
from ppl_topics.results.draws import spread
from ppl_topics.results.posterior import Posterior
from ppl_topics.results.ranking import top_columns

_KINDS = {"posterior draws": "exact draws"}


def tolerance(num_topics: Any) -> Any:
    """The factor within which a perplexity is as good as the best: 1%, but less where one topic is worth less."""
    return 1 + np.minimum(0.01, 0.2 / num_topics)


@dataclass(frozen=True)
class Candidate:
    name: str
    model: TopicModel
    engine: Engine | None  # None for the model's default, which depends on the corpus


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `compare`. It prints as its table.

    Fits of one seed share a start, and so often a mode. Where there are two seeds, only different ones are compared.

    Attributes:
        table: A row for each candidate.
        runs: A row for each fit, the shortened ones of the curves included.
        agreement: The mean similarity of two candidates' matched topics; on its diagonal, of one candidate's seeds.
        estimator: How perplexity was measured: "shared" or "own", as in `perplexity`.

    Examples:
        >>> sizes = pt.compare("lda", corpus, pt.inference.Gibbs(20), num_topics=[2, 4], seeds=1, points=1)
        >>> sizes.best.topics in (2, 4)
        True
    """

    table: pd.DataFrame
    runs: pd.DataFrame
    agreement: pd.DataFrame
    estimator: str

    @property
    def best(self) -> pd.Series:
        """The row with the fewest topics among those whose perplexity is as good as the lowest."""
        table = self.table[self.table.perplexity <= tolerance(self.table.topics) * self.table.perplexity.min()]
        return table.sort_values(["topics", "perplexity"]).iloc[0]

    def plot(self, ax: Any = None) -> Any:
        """Held-out perplexity against wall-clock time. Lines join one seed's runs of growing length."""
        from ppl_topics.diagnostics.plots import plot_comparison

        return plot_comparison(self.runs, self.table, ax)

    def to_dict(self) -> dict[str, Any]:
        found = {"table": records(self.table), "runs": records(self.runs), "agreement": records(self.agreement)}
        return found | {"estimator": self.estimator, "best": self.best.candidate}

    def __repr__(self) -> str:
        return f"{self.table.to_string(index=False, float_format=_figure, na_rep='–')}\n{self._footnote}"

    def _repr_html_(self) -> str:
        return f"{self.table.to_html(index=False, float_format=_figure, na_rep='–')}<p>{self._footnote}</p>"

    @property
    def _footnote(self) -> str:
        how = "one fold-in for all" if self.estimator == "shared" else "each fit's own inference"
        own = " Own perplexity is by each model's own inference." * ("own perplexity" in self.table)
        own += " Topics alone is by one fold-in for all." * ("topics alone" in self.table)
        return (
            f"Perplexity is by document completion, with {how}."
            + own
            + " Each sd is over seeds." * ("sd" in self.table)
            + " Start share is of the seconds." * ("start share" in self.table)
            + " Baseline is the shift between two seeds of the first engine." * ("baseline" in self.table)
        )


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}" if abs(value) >= 1 else f"{value:.3f}"


def compare(
    model: Any,
    corpus: Any,
    engines: Any = None,
    *,
    num_topics: Sequence[Any] | None = None,
    start: Any = None,
    test: Any = 0.2,
    seeds: int = 3,
    points: int = 4,
    threads: int | None = None,
    jobs: int = 1,
    progress: bool = False,
    **settings: Any,
) -> Comparison:
    """Fit every combination of some models, engines and sizes on one split, and score them alike.

    Args:
        model: A model or a name, or a list of them, or a dict from labels to them.
        corpus: The documents.
        engines: Engines or their names, in a list or a dict likewise. By default each model's own.
        num_topics: Sizes to try.
        start: One for every engine that takes a start. With "random" each has to find the topics by itself.
        test: A share of the corpus to hold out, or the test documents.
        seeds: Fits of each candidate.
        points: On each curve. The first seed is also run for a third, a ninth, ... of its steps.
        threads: For each fit.
        jobs: Fits to run at once, through joblib, and so on whatever backend is configured. Each then has one thread
            unless `threads` says otherwise. Fits that share cores slow each other, and the times show it.
        progress: Show progress on standard error.
        **settings: For models that are given by name, such as `time="year"`. Each goes to those that take it.

    Returns:
        The scores and times, as tables.

    Examples:
        >>> len(pt.compare("lda", corpus, pt.inference.Gibbs(20), num_topics=[2, 4], seeds=1, points=1).table)
        2
    """
    entrants = candidates(model, engines, num_topics, settings=settings)
    return run(entrants, corpus, test, seeds, points, threads, jobs, progress, start)


def run(
    entrants: list[Candidate],
    corpus: Any,
    test: Any,
    seeds: int,
    points: int,
    threads: int | None,
    jobs: int,
    progress: bool,
    start: Any = None,
) -> Comparison:
    from joblib import Parallel, delayed
    from rich.console import Console
    from rich.progress import track

    corpus = Corpus.of(corpus)
    train, test = corpus.split(test) if isinstance(test, float | int) else (corpus, test)
    for each in entrants:  # perplexities are comparable only on one vocabulary
        train = each.model.prepared(train)
        each.model.designed(train)  # a missing column is refused before any fit
    threads = threads or (None if jobs == 1 else 1)
    if start is not None:
        check_start(start)
    seeds, points = whole("seeds", seeds), whole("points", points)
    leaders = [next(n for n, other in enumerate(entrants) if other.model is each.model) for each in entrants]
    # A model's engines are measured against its first one's last seed, which is fitted for that if there is only one.
    tasks = list(itertools.product(range(len(entrants)), range(seeds)))
    references = {(leader, max(seeds - 1, 1)) for leader in leaders if leaders.count(leader) > 1}
    tasks += sorted(references - set(tasks))
    spreads = references | {(number, 0) for number, leader in enumerate(leaders) if leaders.count(leader) > 1}
    calls = [
        delayed(_trial)(entrants[n], start, train, test, seed, 1 if seed else points, threads, (n, seed) in spreads)
        for n, seed in tasks
    ]
    results = Parallel(whole("jobs", jobs, -1) or 1, return_as="generator")(calls)
    results = track(results, "Comparing", len(calls), console=Console(stderr=True), disable=not progress)
    done = dict(zip(tasks, results, strict=True))
    trials = [[done[number, seed] for seed in range(seeds)] for number in range(len(entrants))]
    shifts: list[dict[str, float]] = [{} for _ in entrants]
    for leader, seed in references:
        baseline = _against(done[leader, seed], trials[leader][:seed])
        for number in np.flatnonzero(np.equal(leaders, leader)) if baseline else ():
            own = _against(done[leader, seed], trials[number][:seed]) if number != leader else {}
            shifts[number] = {"shift": np.nan, "baseline": baseline["shift"]} | own
    return _assemble(entrants, trials, shifts)


def _labelled(given: Any, label: Any) -> list[tuple[str, Any]]:
    if isinstance(given, dict):
        return [(str(name), item) for name, item in given.items()]
    items = list(given) if isinstance(given, list | tuple) else [given]
    names = [item if isinstance(item, str) else label(item) for item in items]
    for others in (map(repr, items), (f"{name} #{number}" for number, name in enumerate(names, 1))):
        longer = [other if names.count(name) > 1 else name for name, other in zip(names, others, strict=True)]
        if len(set(longer)) == len(longer) and max(map(len, longer), default=0) <= 40:
            break
    return list(zip(longer, items, strict=True))


def candidates(models: Any, engines: Any, sizes: Any, named: bool = False, settings: Any = ()) -> list[Candidate]:
    """Each is called by what sets it apart, and if `named`, by its model in any case."""
    models, found = _labelled(models, lambda model: type(model).__name__), []
    engines = [("", None)] if engines is None else _labelled(engines, lambda engine: type(engine).__name__)
    sizes = [None] if sizes is None else list(sizes) if isinstance(sizes, Sequence | np.ndarray) else [sizes]
    names = [given for _, given in models if isinstance(given, str)]
    accepted = {name: inspect.signature(catalog.entry(name).model.__init__).parameters for name in names}
    if unknown := set(settings).difference(*accepted.values()):
        raise InputError(f"none of the models that are given by name has a setting {min(unknown)!r}")
    for (model_name, given), size in itertools.product(models, sizes):
        resized = {} if size is None else {"num_topics": size}
        if isinstance(given, str):
            taken = {name: settings[name] for name in settings if name in accepted[given]}
            model, own = catalog.create(given, **taken | resized), catalog.entry(given).engine()
        elif isinstance(given, TopicModel):
            model, own = type(given)(**given.settings() | resized) if resized else given, None
        else:
            raise InputError(f"each model must be a name or a TopicModel object, not {given!r}")
        for engine_name, engine in engines:
            if isinstance(engine, str):
                engine = catalog.engine_named(engine)()
            if not isinstance(engine := engine or own, Engine | None):
                raise InputError(f"each engine must be a name or an object such as inference.Gibbs(), not {engine!r}")
            parts = [model_name] * (named or len(models) > 1 or len(engines) == len(sizes) == 1)
            parts += [f"K={size}"] * (len(sizes) > 1) + [engine_name] * (len(engines) > 1)
            found.append(Candidate(" ".join(parts), model, engine))
    if not found:
        raise InputError("there is nothing to compare: give at least one model, engine and size")
    return found


def _shortened(engine: Engine, steps: int) -> Engine | None:
    """The same engine for about so many steps, if it takes steps."""
    if isinstance(engine, NUTS):
        return replace(engine, draws=max(steps // 2, 1), warmup=steps // 2)
    if isinstance(engine, Gibbs):
        return replace(engine, sweeps=steps, warmup=None, until=None)
    return replace(engine, epochs=steps) if isinstance(engine, SVI) else None


def _trial(
    candidate: Candidate,
    start: Any,
    train: Corpus,
    test: Any,
    seed: int,
    points: int,
    threads: int | None,
    spreads: bool,
) -> dict[str, Any]:
    """One seed of one candidate, as plain data that can leave a worker."""

    chosen = candidate.engine or catalog.default_engine(candidate.model, train)
    if start is not None and isinstance(chosen, Gibbs | SVI):
        chosen = replace(chosen, start=start)

    def fitted(engine: Engine, corpus: Corpus = train) -> Fit:
        return catalog.fit(candidate.model, corpus, engine, seed=seed, threads=threads)

    def scores(fit: Fit, full: bool) -> dict[str, Any]:
        row = {"candidate": candidate.name, "seed": seed, "full": full, "steps": fit.run.steps}
        row |= {way: evaluation.perplexity(fit, test, inference=way, threads=threads) for way in ("shared", "own")}
        row["topics alone"] = row["shared"] if fit.inferencer.is_mixture else _topics_alone(fit, test, threads)
        row["start seconds"] = np.nan if fit.run.start_seconds is None else fit.run.start_seconds
        return row | {"seconds": fit.run.seconds, "coherence": evaluation.coherence(fit, train)}

    if (key := (type(candidate.model), type(chosen))) not in _LOADED:
        _LOADED.add(key)  # a process's first fit imports and compiles, which is no part of an engine's time
        with suppress(InputError):
            fitted(_shortened(chosen, 2) or chosen, train[spread(len(train), 50)])
    fit = fitted(chosen)
    lengths = sorted({fit.run.steps // 3**power for power in range(1, points)} - {0, 1})
    shorter = [scores(fitted(engine), False) for steps in lengths if (engine := _shortened(chosen, steps))]
    return {
        "runs": [*shorter, scores(fit, True)],
        "topics": fit.topic_word().astype(np.float32),
        "sd": _topic_spreads(fit) if spreads else None,
        "diversity": evaluation.diversity(fit),
        "mixture": fit.inferencer.is_mixture,
        "result": _KINDS.get(fit.run.kind, fit.run.kind),
        "start": fit.run.start or "none",
    }


def _topics_alone(fit: Fit, test: Any, threads: int | None) -> float:
    """The shared fold-in's perplexity of a fit whose words are no mixture of its topics."""
    plain = catalog.from_topics(fit.topic_word(), fit.vocabulary)
    return evaluation.perplexity(plain, fit.prepare(test), threads=threads)


_LOADED: set[tuple[type, type]] = set()


def _topic_spreads(fit: Fit) -> np.ndarray | None:
    """(K, V) posterior standard deviations, if the topics have any."""
    posterior = Posterior(fit, documents=0, draws=int(np.clip(2e7 // fit.inferencer.topics[0].size, 10, 200)))
    if posterior.is_point or "topic_word" not in posterior.at(0, 0):
        return None
    centre, count = fit.topic_word(), posterior.chains * len(posterior)
    total, squares = np.zeros((2, *centre.shape))
    for _, _, values in posterior:
        total += (change := values["topic_word"].reshape(-1, *centre.shape).mean(0) - centre)
        squares += change**2
    spreads = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))
    return spreads if spreads.max() > 1e-6 else None


def _agreement(first: list[dict[str, Any]], second: list[dict[str, Any]]) -> float:
    """Of two candidates' trials, over the pairs of different seeds; or of their only ones."""
    seeds = (itertools.combinations if first is second else itertools.permutations)(range(len(first)), 2)
    pairs = [(first[a], second[b]) for a, b in seeds] or [(first[0], second[0])] * (first is not second)
    each = [matched_similarities(*sorted((a["topics"], b["topics"]), key=len)).mean() for a, b in pairs]
    return float(np.mean(each)) if each else np.nan


def _against(reference: dict[str, Any], trials: list[dict[str, Any]]) -> dict[str, float]:
    """How these fits' posteriors of a program differ from the reference's, at its top words."""
    centre, spreads = reference["topics"], trials[0]["sd"]
    if reference["sd"] is None or any(trial["topics"].shape != centre.shape for trial in trials):
        return {}
    orders = [match_topics(centre, trial["topics"]) for trial in trials]
    cells = np.arange(len(centre))[:, None], top_columns(centre, 10)
    unit = np.maximum(reference["sd"][cells], 1e-12)
    gaps = [(trial["topics"][order][cells] - centre[cells]) / unit for trial, order in zip(trials, orders, strict=True)]
    found = {"shift": np.sqrt(np.square(gaps).mean())}
    return found | ({} if spreads is None else {"width": np.median(spreads[orders[0]][cells] / unit)})


def _assemble(
    entrants: list[Candidate], trials: list[list[dict[str, Any]]], shifts: list[dict[str, float]]
) -> Comparison:
    estimator = "shared" if all(seeds[0]["mixture"] for seeds in trials) else "own"
    runs = pd.DataFrame([run for seeds in trials for trial in seeds for run in trial["runs"]])
    runs = runs.assign(perplexity=runs[estimator]).drop(columns="shared").rename(columns={"own": "own perplexity"})
    names = [candidate.name for candidate in entrants]
    agreement = np.array([[_agreement(a, b) for b in trials] for a in trials])
    rows = []
    for number, (candidate, seeds) in enumerate(zip(entrants, trials, strict=True)):
        full = runs[(runs.candidate == candidate.name) & runs.full]
        row = {"candidate": candidate.name, "result": seeds[0]["result"], "topics": len(seeds[0]["topics"])}
        row |= {"start": seeds[0]["start"], "start share": full["start seconds"].mean() / full.seconds.mean()}
        row |= {"seconds": full.seconds.mean(), "perplexity": full.perplexity.mean(), "sd": full.perplexity.std()}
        if estimator == "shared":
            row |= {"own perplexity": full["own perplexity"].mean()}
        else:  # which `perplexity` then is
            row |= {"topics alone": full["topics alone"].mean()}
        row |= {"coherence": full.coherence.mean(), "coherence sd": full.coherence.std()}
        row |= {"diversity": np.mean([trial["diversity"] for trial in seeds]), "stability": agreement[number, number]}
        row |= {"agreement": agreement[0, number] if number else np.nan}
        rows.append(row | shifts[number])
    table = pd.DataFrame(rows).dropna(axis=1, how="all")
    return Comparison(table, runs, pd.DataFrame(agreement, names, names), estimator)
