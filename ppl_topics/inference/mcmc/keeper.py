"""A few whole states of a chain, for an inferencer that averages over them."""

from collections.abc import Callable
from typing import Any

from ppl_topics.errors import whole

MOST_KEPT = 10


class Keeper:
    """Up to `MOST_KEPT` evenly spaced draws of a run whose length is not known."""

    def __init__(self, snapshot: Callable[[], dict[str, Any]]) -> None:
        self._snapshot, self._seen, self._stride = snapshot, 0, 1
        self._draws: dict[int, dict[str, Any]] = {}

    def offer(self) -> None:
        self._seen += 1
        if self._seen % self._stride == 0:
            self._draws[self._seen] = self._snapshot()
        if len(self._draws) == MOST_KEPT:
            self._stride *= 2
            self._draws = {seen: draw for seen, draw in self._draws.items() if seen % self._stride == 0}

    def draws(self) -> list[dict[str, Any]]:
        """The present state is the last."""
        return [*(draw for seen, draw in self._draws.items() if seen < self._seen), self._snapshot()]

    def saved(self) -> dict[str, Any]:
        return {"seen": self._seen, "stride": self._stride, "draws": list(self._draws.items())}

    def restore(self, saved: dict[str, Any], check: Callable[[dict[str, Any]], Any]) -> None:
        self._seen, self._stride = whole("seen", saved["seen"], 0), whole("stride", saved["stride"])
        self._draws = {whole("seen", seen): draw for seen, draw in saved["draws"]}
        for draw in self._draws.values():
            check(draw)
