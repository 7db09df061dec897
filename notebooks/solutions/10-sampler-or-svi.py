# ruff: noqa: F821
# %% 1. The proportions can no longer be summed out, so each document's logits need HMC
class Logits(models.TopicModel):
    def model(self, batch):
        size = self.num_topics
        topics = pyro.sample("topic_word", dist.Dirichlet(torch.full((size, batch.vocab_size), 0.3)).to_event(1))
        effect = pyro.sample("effect", dist.Normal(0, 1).expand([size]).to_event(1))
        with batch.plate():
            logits = pyro.sample("logits", dist.Normal(batch.covariates * effect, 1).to_event(1))
            weights = pyro.deterministic("doc_topic", logits.softmax(-1), event_dim=1)
            pyro.sample("words", models.SparseMultinomial(weights, topics, batch.lengths), obs=batch.counts)


print(inference.plan(Logits(4), corpus))

# %% 2. The sampler's should in nine cases of ten. With so few corpora the shares are rough
for engine in (inference.Gibbs(40 if QUICK else 600), svi):
    held = []
    for seed in range(1 if QUICK else 4):
        other = pt.simulate(Treated(4), 400, 12, 24, covariates=treated, given=given, seed=seed + 1)[0]
        low, high = np.quantile(site(pt.fit(Treated(4), other, engine, threads=1), "effect"), [0.05, 0.95], axis=0)
        held.append((low < given["effect"]) & (given["effect"] < high))
    print(f"{type(engine).__name__}: {np.mean(held):.0%}")
