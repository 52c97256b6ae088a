"""From a field camera's frames to plant phases."""

__version__ = "0.1.0"
