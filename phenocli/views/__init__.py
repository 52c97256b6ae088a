"""Regions of interest within a camera's view."""
