"""Forecasting dates from weather."""
