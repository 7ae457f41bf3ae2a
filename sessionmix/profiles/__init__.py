"""Multi-modal session profiles and bisecting k-means, after Heer and Chi (2002)."""

from sessionmix.profiles.kmeans import MultiModalBisectingKMeans
from sessionmix.profiles.site import Site
from sessionmix.profiles.tree import ClusterTree
from sessionmix.profiles.vectorizer import ProfileVectorizer

__all__ = ["ClusterTree", "MultiModalBisectingKMeans", "ProfileVectorizer", "Site"]
