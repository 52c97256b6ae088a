"""Season dates from greenness and from class probabilities."""
