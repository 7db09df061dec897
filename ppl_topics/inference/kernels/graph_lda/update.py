"""Adding documents and words to a fitted graph. The target is the posterior given the old documents' paths."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ppl_topics.corpus import Corpus
from ppl_topics.errors import InputError, InputWarning
from ppl_topics.inference.engine import Job
from ppl_topics.inference.kernels.graph_lda.inferencer import GraphInferencer
from ppl_topics.inference.kernels.graph_lda.kernel import GraphKernel
from ppl_topics.inference.kernels.graph_lda.older import older_marks, with_saved_anchor
from ppl_topics.inference.kernels.graph_lda.sampler import Sampler
from ppl_topics.inference.kernels.graph_lda.state import Documents
from ppl_topics.inference.kernels.samples import check_size
from ppl_topics.inference.mcmc.gibbs import Gibbs
from ppl_topics.inference.mcmc.kernel import Chain
from ppl_topics.inference.runtime.checkpoint import digest
from ppl_topics.models.graph_lda import GraphLDA
from ppl_topics.models.parts.concepts import EXIT, FREE, WHOLE_PATH
from ppl_topics.results import Fit


class UpdateKernel(GraphKernel):
    """The corpus holds the `earlier` fit's documents and then the new ones, which have these `labels`."""

    def __init__(
        self, model: GraphLDA, corpus: Corpus, chain: Chain, earlier: GraphInferencer, labels: np.ndarray | None
    ) -> None:
        sampler = Sampler(model, Documents.of(corpus.counts), None, chain.rng)
        s, path, documents = sampler.state, earlier.saved["path"], earlier.saved["documents"]
        width = max(path.shape[1] + 1, 0 if labels is None else labels.shape[1])
        s.labels = np.full((len(s.path), width), EXIT)
        s.labels[:, 0] = FREE
        s.labels[: len(path), 0], s.labels[: len(path), 1 : 1 + path.shape[1]] = WHOLE_PATH, path
        if labels is not None:
            s.labels[len(path) :: s.paths, : labels.shape[1]] = sampler.slots.relabel(labels)

        if not chain.resumed:
            cells = sampler.random_cells()
            s.path[: len(path)], s.tau[: len(path)] = path, documents["tau"]
            cells[: len(documents["cells"])] = documents["cells"]
            sampler.set_hyperparameters(earlier.saved["draws"][-1])
            s.set_active(earlier.saved["draws"][-1]["active"])
            sampler.load(s.path, cells, documents["edges"])
            sampler.insert()
        super().__init__(model, corpus, chain, sampler)
        self.earlier_nodes = earlier.nodes


def update(
    fit: Fit,
    earlier: GraphInferencer,
    documents: Any,
    engine: Any,
    seed: int,
    threads: int | None,
    progress: bool = False,
    checkpoint: Any = None,
) -> Fit:
    if not isinstance(engine := engine or Gibbs(), Gibbs):
        raise InputError(f"a graph is updated by an inference.Gibbs engine, not by {engine!r}")
    if (old := fit.training_counts()) is None:
        raise InputError(
            "a saved fit does not hold its documents, and an update needs them; give them by "
            "fit.update(new, corpus=old) or --trained-on"
        )
    if engine.start != Gibbs.start:
        warnings.warn("the setting start is ignored, since an update goes on from the old fit", InputWarning, 4)
    new = Corpus.of(documents, fit.preprocessor)
    vocabulary = list(dict.fromkeys([*fit.vocabulary, *filter(fit.preprocessor.accepts, new.vocabulary)]))
    new = new.with_vocabulary(vocabulary, fit.preprocessor)
    if not new.num_tokens:
        raise InputError(f"none of the {len(new)} new documents has a word to add")
    old = sparse.csr_matrix((old.data, old.indices, old.indptr), (old.shape[0], len(vocabulary)))
    corpus = Corpus.from_counts(sparse.vstack([old, new.counts]), vocabulary)
    corpus = corpus.with_vocabulary(vocabulary, fit.preprocessor)
    check_size(corpus)
    earlier = earlier if older_marks(checkpoint) else earlier.with_room()
    job = Job.checked(with_saved_anchor(earlier.model, checkpoint), corpus, seed, threads, progress, checkpoint)
    options = {"earlier": earlier, "labels": earlier.model.encode_labels(new)}
    marks = {"the earlier fit": digest([earlier.saved["path"], earlier.saved["documents"], options["labels"]])}

    def run(job: Job) -> Fit:
        found: Any = engine.sample(engine, job, UpdateKernel, lambda _: options)
        return replace(found, inferencer=found.inferencer.following(earlier), names=fit.names)

    return engine.fit(job, run, **marks)
