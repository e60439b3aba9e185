"""The Gaussian process: kernels, prediction, hyperparameters and the map."""
