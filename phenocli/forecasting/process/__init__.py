"""The 18 process models: their equations, a compiler for them, and calibration."""
