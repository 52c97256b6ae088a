"""Phase classifiers: training, export and prediction."""
