"""Find the kinds of visit in clickstreams, test whether they are real, and see what they mean."""

import sklearn.base  # noqa: F401  # from deep in our own imports it takes a third longer to load

from sessionmix import datasets, distributed
from sessionmix._support.version import __version__
from sessionmix.io.logs import AccessLog, read_log
from sessionmix.io.sequences import read_sequences
from sessionmix.io.sites import crawl_site, read_site
from sessionmix.io.storage import load, save
from sessionmix.markov import MarkovMixture
from sessionmix.profiles import ClusterTree, MultiModalBisectingKMeans, ProfileVectorizer, Site
from sessionmix.report import (
    ClusterProfileDisplay,
    ClusterReport,
    ClusterTreeDisplay,
    CorrespondenceDisplay,
    HeldOutScoreDisplay,
    PathDisplay,
    StabilityDisplay,
    TransitionDisplay,
    analyze,
    describe_clusters,
    match_clusters,
)
from sessionmix.selection import HeldOutKSelector, StabilityKSelector
from sessionmix.sessions.categorizer import PageCategorizer
from sessionmix.sessions.container import Sessions
from sessionmix.sessions.sessionize import sessionize
from sessionmix.validation import ChiSquareClusterValidator, CorrespondenceAnalysis

__all__ = [
    "AccessLog",
    "ChiSquareClusterValidator",
    "ClusterProfileDisplay",
    "ClusterReport",
    "ClusterTree",
    "ClusterTreeDisplay",
    "CorrespondenceAnalysis",
    "CorrespondenceDisplay",
    "HeldOutKSelector",
    "HeldOutScoreDisplay",
    "MarkovMixture",
    "MultiModalBisectingKMeans",
    "PageCategorizer",
    "PathDisplay",
    "ProfileVectorizer",
    "Sessions",
    "Site",
    "StabilityDisplay",
    "StabilityKSelector",
    "TransitionDisplay",
    "__version__",
    "analyze",
    "crawl_site",
    "datasets",
    "describe_clusters",
    "distributed",
    "load",
    "match_clusters",
    "read_log",
    "read_sequences",
    "read_site",
    "save",
    "sessionize",
]
