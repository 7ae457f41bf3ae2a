"""Read the result: summaries, displays, the report, and the whole job in one call."""

from sessionmix.report.summary import describe_clusters

__all__ = ["describe_clusters"]
