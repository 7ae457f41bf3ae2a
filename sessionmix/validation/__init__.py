"""Whether clusters are real, and how they relate to pages."""

from sessionmix.validation.correspondence import CorrespondenceAnalysis
from sessionmix.validation.validator import ChiSquareClusterValidator

__all__ = ["ChiSquareClusterValidator", "CorrespondenceAnalysis"]
