"""What a rig is: instrument protocols, rig files, limits, frames, shots and alignment."""
