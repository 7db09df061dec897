# ruff: noqa: F821
import numpy as np

# %% 1. A placebo
rng, found = np.random.default_rng(0), []
for _ in range(3 if QUICK else 40):
    placebo = pt.estimate_effects(fit, "~ coin", answered, data={"coin": rng.integers(2, size=len(answered))})
    found.append((placebo.low > 0) | (placebo.high < 0))
print(f"{np.mean(found):.0%} of the intervals leave out 0")

# %% 2. Do renters respond more?
terms = regression.effects()
print(terms[terms.term == "condition[prices]:home[renter]"].round(3))  # the truth is 0.1 for bills
