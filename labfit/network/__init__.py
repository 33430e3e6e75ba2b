"""The mathematics: bases, layers, the loop, its adjoint and losses. No I/O."""
