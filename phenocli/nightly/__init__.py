"""The settings file of a camera network."""
