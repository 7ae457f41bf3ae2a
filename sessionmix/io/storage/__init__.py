"""Saved models: one versioned file of JSON and arrays, which loads without running code."""

from sessionmix.io.storage.files import load, save

__all__ = ["load", "save"]
