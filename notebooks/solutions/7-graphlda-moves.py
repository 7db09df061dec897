# ruff: noqa: F821
# %% 1. Neither move touches a path
chain = start()
paths_before = snapshot(chain)["paths"]
assert (snapshot(chain.step(10, moves=["levels", "tau"]))["paths"] == paths_before).all()

# %% 2. Longer documents, from the default start
longer = [rng.choice(["root", *paths[number % 4]], size=40, p=[0.22, 0.33, 0.45]) for number in range(200)]
longer = [[str(rng.choice(words[node].split())) for node in nodes] for nodes in longer]
fit = pt.fit(model, longer, inference.Gibbs(20 if QUICK else 300), seed=0, threads=1)
print(f"{len(fit.graph())} nodes:", *fit.topic_names(), sep="\n")
