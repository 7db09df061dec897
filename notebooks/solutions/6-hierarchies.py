# ruff: noqa: F821
# %% 1. Two subjects below, and their one field above
text = ["portrait", "easel", "fresco", "script", "curtain", "costume"]
for layer in (0, 1):
    [shares], names = fit.transform([text], layer=layer), fit.topic_names(layer)
    print(", ".join(f"{names[topic]} {shares[topic]:.0%}" for topic in shares.argsort()[::-1][:2]))

# %% 2. It has to share a parent
cramped = pt.fit(models.HyperMiner([9, 2]), corpus, inference.SVI(1 if QUICK else 100), seed=0, threads=1)
for top in cramped.top_words(12, layer=1):
    print(*top)
