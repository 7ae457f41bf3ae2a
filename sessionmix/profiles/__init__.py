"""Multi-modal session profiles and bisecting k-means, after Heer and Chi (2002)."""

from sessionmix.profiles.site import Site

__all__ = ["Site"]
