"""The one CSV reader and writer, and safe file writes."""
