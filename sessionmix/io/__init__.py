"""Readers and writers: access logs, sequence files, sites and saved models."""
