"""Write notebooks/survey.csv, a simulated survey experiment. No person gave these answers.

The question is "What comes to mind when you think of a wind farm near your town?" Half first read about the price of
power. That moves 15 points of prevalence from the landscape to bills among renters, and 5 among owners. Each year of
age moves 0.2 points from the climate to noise.
"""

from pathlib import Path

import numpy as np
import pandas as pd

THEMES = {
    "bills": "bills prices electricity cost savings money rates budget tariffs winter heating power",
    "landscape": "view hills landscape countryside horizon scenery towers fields skyline valley tourists town",
    "climate": "climate carbon coal emissions planet pollution future children warming air energy power",
    "noise": "noise sleep hum blades night flicker headaches health shadows houses distance towers",
    "jobs": "jobs workers wages construction business training contracts income farmers factory money town",
}
FRAMES = ["I think of {} and {}", "The {} and the {}", "It is about {}, and {} too", "Mostly {} and {}"]


def survey(size: int = 1200, seed: int = 0) -> pd.DataFrame:
    rng, rows = np.random.default_rng(seed), []
    words, weights = [theme.split() for theme in THEMES.values()], 1 / np.arange(2, 14)
    for _ in range(size):
        treated, owner, age = rng.random() < 0.5, rng.random() < 0.6, int(rng.integers(18, 80))
        moved, older = treated * (0.05 if owner else 0.15), 0.002 * (age - 50)
        shares = rng.dirichlet([0.15 + moved, 0.3 - moved, 0.2 - older, 0.2 + older, 0.15])
        themes = rng.choice(len(words), (rng.integers(3, 8), 2), p=shares)
        pairs = [[rng.choice(words[theme], p=weights / weights.sum()) for theme in pair] for pair in themes]
        answer = " ".join(f"{rng.choice(FRAMES).format(*pair)}." for pair in pairs)
        rows.append(
            {
                "condition": "prices" if treated else "control",
                "home": "owner" if owner else "renter",
                "age": age if rng.random() > 0.02 else "",
                "answer": answer if rng.random() > 0.01 else "",
            }
        )
    return pd.DataFrame(rows)


if __name__ == "__main__":
    survey().to_csv(Path(__file__).resolve().parents[1] / "notebooks" / "survey.csv", index=False)
