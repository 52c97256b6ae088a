"""Several species in a plot photo, learnt from pictures of single plants."""
