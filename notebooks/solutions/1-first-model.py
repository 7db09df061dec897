# ruff: noqa: F821
# %% 1. The purest passage
print(train.texts[proportions[:, health].argmax()][:500])

# %% 2. Five topics
five = pt.fit(models.LDA(5), train, inference.Gibbs(10 if QUICK else 100), seed=0, threads=1)
print(f"5 topics: {pt.perplexity(five, test):,.0f}")

# %% 3. The prior is θ, and the likelihood is each topic's probability of the word
joint = proportions[0] * fit.topic_word()[:, fit.vocabulary.index("war")]
for topic in joint.argsort()[::-1][:3]:
    print(f"{joint[topic] / joint.sum():4.0%}", *fit.top_words(5)[topic])
