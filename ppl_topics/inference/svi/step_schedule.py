"""How large SVI's steps are, and how many it takes."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ppl_topics.corpus.batch import Batches
from ppl_topics.inference.runtime.schedule import Plateau, Schedule
from ppl_topics.inference.svi.following import follows_counts, temper
from ppl_topics.inference.svi.optimiser import Rates
from ppl_topics.inference.svi.variational import Variational
from ppl_topics.models.parts.penalties import Penalty

if TYPE_CHECKING:
    from ppl_topics.inference.svi.engine import SVI


@dataclass(frozen=True)
class _Defaults:
    batch_size: int
    learning_rate: float
    tolerance: float
    least_steps: int
    most_steps: int
    #: An untrained encoder would blur warm topics, so they are held for this many steps and then eased in.
    held_steps: int
    #: Warm topics are near their optimum, where the noise of full-sized steps would cost more than they gain.
    warm_share: float


_AMORTISED = _Defaults(200, 0.005, 0.03, 400, 3000, held_steps=40, warm_share=0.3)
# From a warm start, and with a guide written for the model, only the encoder has much to learn. What the bound gains
# later comes from bending the topics to suit the guide, which makes them less coherent.
_GUIDED = _Defaults(200, 0.008, 0.08, 270, 1000, held_steps=40, warm_share=0.125)
# On a few hundred documents ProdLDA's bound goes on rising as its topics memorise them, and held-out scores fall.
_MOST_GUIDED_EPOCHS = 100
# With no encoder to train, a step costs mostly the topics' own update, and larger steps are better.
_CONJUGATE = _Defaults(1000, 0.05, 0.01, 60, 2000, held_steps=0, warm_share=1)
_FOLLOWING = _Defaults(1000, 0.03, 0.02, 120, 2000, held_steps=0, warm_share=1)
#: From a random start, upper layers that moved at once would bind topics together before those differ.
_UNDER_UPPER_STEPS = 120
#: A start from concepts knows which documents are whose. The likelihood does not, and would let the topics drift.
_ANCHORED = 0.3


class StepSchedule:
    """An engine's settings, with those left out chosen to suit the program. Only its `schedule` changes in a run."""

    def __init__(self, engine: "SVI", variational: Variational, batches: Batches, warm: bool) -> None:
        guided = warm and variational.auto.encoder is None
        following = follows_counts(variational)
        closed_form = _FOLLOWING if following else _CONJUGATE
        self._suits = suits = (_GUIDED if guided else _AMORTISED) if variational.amortised else closed_form
        self.batch_size = engine.batch_size or suits.batch_size
        self._learning_rate, self._kl_weight = engine.learning_rate or suits.learning_rate, engine.kl_weight
        self._per_epoch = per_epoch = batches.steps(self.batch_size)
        least, most = (max(4, math.ceil(steps / per_epoch)) for steps in (suits.least_steps, suits.most_steps))
        self._upper_from: float = 0
        self._temper = temper(batches.mean_length)
        self._anchored = _ANCHORED if following and warm and variational.model.starts_from_concepts else 0.0
        if following and not warm:
            self._upper_from = min(_UNDER_UPPER_STEPS, 0.4 * (engine.epochs or math.inf) * per_epoch)
            least = max(least, math.ceil(2.5 * _UNDER_UPPER_STEPS / per_epoch))
        most = max(most, 2 * least)
        if suits is _GUIDED:
            most = max(least, min(most, _MOST_GUIDED_EPOCHS))
        # A knowledge penalty takes thousands of steps to level off, so it is not waited for.
        penalised = suits is _GUIDED and isinstance(getattr(variational.model, "penalty", None), Penalty)
        epochs = engine.epochs or (math.ceil(1.5 * least) if penalised else None)
        # From a warm start, wide layers go on gaining a little each epoch by sharpening on the training documents.
        self.schedule = Schedule(epochs, 1 / 3, Plateau(suits.tolerance, least, most, wait=not (following and warm)))
        self._held = min(suits.held_steps, (engine.epochs or least) * per_epoch // 6) if warm else 0
        self._topic_share = suits.warm_share if warm else 1
        if guided and not variational.is_mixture:  # the start's topics are a mixture's, so these have further to go
            self._topic_share = max(self._topic_share, 0.5)
        if penalised:  # until it is nearly met, its gradient drowns the likelihood's
            self._topic_share = 0.05

    def rates(self, taken: int) -> Rates:
        """For the step after `taken` of them."""
        per_epoch = self._per_epoch
        decay = 1 - self.schedule.finished_share(taken % per_epoch / per_epoch)
        eased = decay * min(max(taken / self._held - 1, 0), 1) if self._held else decay
        exact = per_epoch == 1 and self._suits is _CONJUGATE  # the whole corpus, with no noise to average away
        natural = 1.0 if exact else eased * min(0.3, 2 / per_epoch)
        topics = self._learning_rate * eased * self._topic_share
        if self._suits is _FOLLOWING:  # the embeddings start gently, and go on after the counts have settled
            topics, natural = topics * min((taken + 1) / 10, 1), natural * decay
        following = 1 - decay, taken >= self._upper_from, self._anchored, self._temper
        return Rates(self._learning_rate * decay, topics, natural, self._kl_weight, *following)
