"""Train a physical neural network: one optoelectronic neuron with delayed feedback."""
