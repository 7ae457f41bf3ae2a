"""Mixtures of Markov chains, after Pallis, Angelis and Vakali (2007).

``mixture`` is the estimator and ``fitting`` runs one fit. The data become integer ``grams``, which
``counting`` reduces to distinct rows and a ``corpus`` holds. ``em`` alternates ``expectation`` and
``maximization`` under one of the ``priors``. It begins where ``starting`` says: on a sample, a
``search`` finds fits, and a ``contest`` picks one by its ``separation`` and its score after
``tuning``. ``scoring``, ``next_pages``, ``sampling`` and ``matrices`` apply the result.
"""

from sessionmix.markov.mixture import MarkovMixture

__all__ = ["MarkovMixture"]
