"""Finds the fastest kernel for each operator of a neural network, and runs the model with them."""
