# ruff: noqa: F821
# %% 1. Errors fall as the square root of the data, so by about 3.2
larger = pt.simulate(model, num_docs=800, doc_length=50, vocab_size=12, given={"topic_word": planted})[0]
table = aligned(pt.fit(model, larger, inference.Gibbs(100 if QUICK else 2000), seed=0, threads=1))
print(f"narrower by {(gibbs.sd / table.sd)[own].median():.1f}")

# %% 2. A shift counts only if it is well above the baseline
entrants = [inference.Gibbs(40 if QUICK else 4000), inference.SVI(5 if QUICK else 200), inference.AnchorWords()]
found = pt.compare(model, corpus, entrants, start="random", seeds=1, points=1, threads=1)
print(found.table[["candidate", "start", "shift", "baseline", "width"]].round(2))
