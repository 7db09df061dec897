# ruff: noqa: F821
# %% 1. Other topics take over most of its words
strongest = fit.anchors()[np.abs(fit.effects()).argmax()]
without = pt.edit_anchors(fit, remove=[strongest])
print(f"without {strongest}: {pt.prediction(without, test)['accuracy']:.2f}")

# %% 2. About that of always guessing the commonest label
shuffled = train.with_data(np.random.default_rng(0).permutation(train.labels))
print(f"shuffled: {pt.prediction(pt.fit('supanchor', shuffled, num_topics=10, threads=1), test)['accuracy']:.2f}")
