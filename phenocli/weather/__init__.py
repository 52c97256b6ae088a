"""Daily weather, from files as their providers and loggers write them."""
