"""A search for the paths that explain a new document, with topics and transitions held fixed.

Levels are summed out, so a long document is no harder than a short one. Each round has three steps.

1. Every node gets a gain: the log likelihood that it adds to the best path so far, in the place of that path's node in
   its layer. That is near the truth for a path that differs in one node, and a guess for the others.
2. Viterbi's recursion gives the best path through each node, and the best that ends there, under the gains and the
   transitions. The 32 best that are new become the candidates.
3. EM fits each candidate's weights, a vector lane for each, and gives its evidence p(words | path).

Rounds go on while they find a better path. The result is the mean over all candidates ∝ P̂(path)·evidence. A document
with several paths finds each in turn, with the mixture of the `others` as one more source of words.
"""
