# ruff: noqa: F821
# %% 1. A probability is a share of the draws
print(f"{(draws.sel(word='tax') > draws.sel(word='army')).mean():.2f}")

# %% 2. No word is slanted now, so few or none should
shuffled = corpus.with_data(covariates=np.random.default_rng(0).permutation(parties))
placebo = pt.fit(Slanted(3), shuffled, inference.Gibbs(20 if QUICK else 200), seed=0, threads=1)
low, high = placebo.to_arviz().posterior["slant"].quantile([0.05, 0.95], ("chain", "draw")).to_numpy()
print(f"{((low > 0) | (high < 0)).sum()} of {len(low)}")
