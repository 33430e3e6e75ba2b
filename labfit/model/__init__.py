"""The loop's physics: its blocks, its forward pass and its adjoint. No I/O."""
