"""Find the kinds of visit in clickstreams, test whether they are real, see what they mean."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "sessions.container": "Sessions",
    "sessions.sessionize": "sessionize",
    "sessions.categorizer": "PageCategorizer",
    "markov": "MarkovMixture",
    "profiles": "Site ProfileVectorizer MultiModalBisectingKMeans ClusterTree",
    "validation": "ChiSquareClusterValidator CorrespondenceAnalysis",
    "selection": "HeldOutKSelector StabilityKSelector",
    "io.sequences": "read_sequences",
    "io.logs": "read_log AccessLog",
    "io.sites": "read_site crawl_site",
    "io.storage": "save load",
    "report": "describe_clusters match_clusters ClusterReport analyze CorrespondenceDisplay "
    "HeldOutScoreDisplay StabilityDisplay ClusterProfileDisplay PathDisplay TransitionDisplay "
    "ClusterTreeDisplay",
}


def __getattr__(name: str) -> Any:
    if name in ("datasets", "distributed"):
        return import_module(f"sessionmix.{name}")
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(f"sessionmix.{home}"), name)
    raise AttributeError(f"module 'sessionmix' has no attribute {name!r}")
