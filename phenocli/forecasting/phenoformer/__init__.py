"""PhenoFormer: a one-layer transformer that reads dates from a year of daily weather."""
