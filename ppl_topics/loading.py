"""Opening a saved fit. Its model needs torch, so that is built no sooner than it has to be."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppl_topics.corpus import Preprocessor
from ppl_topics.corpus.checks import checked_words
from ppl_topics.corpus.text.preprocessor import Tokenizer
from ppl_topics.errors import InputError
from ppl_topics.results import Fit, Inferencer, Run, soundness, storage
from ppl_topics.results.draws import Draws
from ppl_topics.results.history import Step
from ppl_topics.results.outline import Outline, Unbuilt

if TYPE_CHECKING:
    from ppl_topics.models import TopicModel

_FOLD_IN = "fold-in"  # the kind of inferencer that needs no model; importing its class would import numba


def load(
    path: str | os.PathLike[str],
    model: "type[TopicModel] | TopicModel | None" = None,
    *,
    tokenizer: Tokenizer | None = None,
    encoder: Any = None,
) -> Fit:
    """Open a fit that `Fit.save` or the command line wrote.

    A damaged file is refused, and no file can make it run code. An `Inferencer` of your own must have been defined or
    imported. LDA by Gibbs shows its topics and reads new documents without waiting for torch.

    Args:
        path: The saved file.
        model: For a model of your own, its class; or an object, if its settings are not plain data.
        tokenizer: The function of your own that the fit was made with, which it needs in order to take raw text.
        encoder: A contextual fit finds its encoder in this machine's cache. Name it here to have it fetched, or a
            folder read.

    Returns:
        The fit, without its training documents; see `Fit.with_corpus`.

    Examples:
        >>> fit.save("model.ppt")
        >>> pt.load("model.ppt").top_words(3) == fit.top_words(3)
        True
    """
    fit = opened(path, model, tokenizer=tokenizer, encoder=encoder)
    return fit if fit.inferencer.kind == _FOLD_IN else replace(fit)  # which builds the model too


def opened(
    path: str | os.PathLike[str], model: Any = None, *, tokenizer: Tokenizer | None = None, encoder: Any = None
) -> Fit:
    """`load`, but the inferencer too is built, and so checked, only when it is first used."""
    path = Path(path).expanduser()
    content = storage.read(path)
    with _blaming(path, content, model):
        parts: Any = _Parts(path, content, model, encoder)
        preprocessor = Preprocessor.from_state(content["preprocessor"], tokenizer)
        rest: dict[str, Any] = {name: content.get(name) for name in ("trained_on", "stabilities")}
        rest |= {name: content[name] for name in ("parameters", "trace")}
        rest |= {name: {(layer, k): v for layer, k, v in content.get(name, [])} for name in ("names", "namings")}
        rest["draws"] = Draws.from_state(content["draws"]) if content.get("draws") else None
        rest["forms"] = content.get("forms", {})
        rest["history"] = tuple(Step(**step) for step in content.get("history", []))
        fit = Fit(parts, parts.vocabulary, preprocessor, parts, Run(**content["run"]), **rest)
        soundness.check_fit(fit, parts.size)
        return fit if parts.layers else replace(fit)


class _Parts(Unbuilt):
    def __init__(self, path: Path, content: dict[str, Any], given: Any, encoder: Any) -> None:
        self._path, self._given, self._encoder = path, given, encoder
        self._content = {name: content[name] for name in ("model", "inferencer", "parameters")}
        self.vocabulary, self.has_design = checked_words(content["vocabulary"]), "design" in content["model"]
        self.layers = self._outline(content) if given is None and encoder is None else []
        soundness.check_outline(self.layers, len(self.vocabulary))

    def _outline(self, content: dict[str, Any]) -> list[Outline]:
        """None is kept for a class of the caller's own. An earlier file has none either, but plain LDA needs none."""
        model, inferencer = content["model"], content["inferencer"]
        if model["own"] or model["settings"] is None:
            return []
        if content.get("outline"):
            return [Outline(**layer) for layer in content["outline"]]
        plain = (model["name"], inferencer["kind"]) == ("LDA", _FOLD_IN) and not model["settings"].get("seed_words")
        return [Outline(len(inferencer["state"]["topics"]))] if plain else []

    @property
    def size(self) -> int:
        return self.layers[0].size if self.layers else len(self.inferencer.topics[0])

    @cached_property
    def model(self) -> "TopicModel":
        with _blaming(self._path, self._content, self._given):
            soundness.check_labels(self._model, self._content["parameters"], self.size)
        return self._model

    @cached_property
    def inferencer(self) -> Inferencer:
        saved = self._content["inferencer"]
        with _blaming(self._path, self._content, self._given):
            if saved["kind"] == _FOLD_IN:
                from ppl_topics.results.fold_in import FoldIn

                found: Inferencer = FoldIn.from_state(saved["state"], None, self.vocabulary)
            else:
                from ppl_topics.catalog import saved_inferencer

                model = self._model
                found = saved_inferencer(saved["kind"], self._path).from_state(saved["state"], model, self.vocabulary)
            soundness.check_inferencer(found, len(self.vocabulary), self.layers)
        return found

    @cached_property
    def _model(self) -> "TopicModel":
        from ppl_topics.catalog import saved_model

        return saved_model(self._content["model"], self.vocabulary, self._given, self._encoder, self._path)


@contextmanager
def _blaming(path: Path, content: dict[str, Any], given: Any) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except storage.MISFITS as error:
        problem = "is damaged" if given is None else f"holds a {content['model']['name']} unlike the model given"
        raise InputError(f"{path} {problem}: {' '.join(str(error).split())}") from error
