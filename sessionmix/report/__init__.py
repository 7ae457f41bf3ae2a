"""Read the result: summaries, displays, the report, and the whole job in one call."""

from sessionmix.report.analysis import analyze
from sessionmix.report.cluster_report import ClusterReport
from sessionmix.report.displays.correspondence import CorrespondenceDisplay
from sessionmix.report.displays.paths import PathDisplay
from sessionmix.report.displays.profile import ClusterProfileDisplay
from sessionmix.report.displays.selection import HeldOutScoreDisplay, StabilityDisplay
from sessionmix.report.displays.transitions import TransitionDisplay
from sessionmix.report.displays.tree import ClusterTreeDisplay
from sessionmix.report.matching import match_clusters
from sessionmix.report.summary import describe_clusters

__all__ = [
    "ClusterProfileDisplay",
    "ClusterReport",
    "ClusterTreeDisplay",
    "CorrespondenceDisplay",
    "HeldOutScoreDisplay",
    "PathDisplay",
    "StabilityDisplay",
    "TransitionDisplay",
    "analyze",
    "describe_clusters",
    "match_clusters",
]
