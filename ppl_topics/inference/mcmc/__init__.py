"""Markov chains: one driver, the contract of a kernel, and the engines Gibbs and NUTS."""
