"""Choose the number of clusters."""

from sessionmix.selection.held_out import HeldOutKSelector
from sessionmix.selection.stability import StabilityKSelector

__all__ = ["HeldOutKSelector", "StabilityKSelector"]
