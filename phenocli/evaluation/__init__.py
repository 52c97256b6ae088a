"""Scores of predicted classes, dates and species lists against the truth."""
