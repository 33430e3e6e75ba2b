"""The network: bases, layers, the chain that they make, and losses. No I/O."""
