"""Colour indices of a region, per frame and per period."""
