# ruff: noqa: F821
# %% 1. A wrong prior
class OffByOne(PlainGibbs):
    def dirichlets(self, concentrations):
        return super().dirichlets(concentrations + 1)


print(diagnostics.geweke(model, OffByOne, draws=300 if QUICK else 2000))

# %% 2. Means vary less than draws, so it is too sure of itself
for kernel, fit in fits.items():
    print(f"{kernel.__name__}: {fit.to_arviz().posterior['topic_word'].std(('chain', 'draw')).mean():.4f}")
