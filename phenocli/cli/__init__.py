"""A module per command: read flags, call the library, print."""
