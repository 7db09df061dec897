# ruff: noqa: F821
# %% 1. The sampler still gives four topics, but they predict no better than one
tokens = np.random.default_rng(0).permutation(np.repeat(corpus.counts.indices, corpus.counts.data))
noise = pt.Corpus.from_tokens(np.array(corpus.vocabulary)[tokens].reshape(len(corpus), -1).tolist())
verdict = pt.diagnose(pt.fit(model, noise, inference.Gibbs(200), seed=0, threads=1))
print(verdict.topics.answer, verdict.topics.reason)
assert verdict.topics.answer != "yes"

# %% 2. One chain cannot know of the modes that it never visited
verdict = pt.diagnose(pt.fit(cramped.model, corpus, inference.Gibbs(100 if QUICK else 1000), seed=0, threads=1))
print(verdict.intervals.answer, verdict.intervals.reason)
assert verdict.intervals.answer != "yes"
