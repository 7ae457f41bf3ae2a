"""Mixtures of Markov chains."""

from sessionmix.markov.mixture import MarkovMixture

__all__ = ["MarkovMixture"]
