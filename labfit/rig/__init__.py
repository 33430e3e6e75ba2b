"""What a rig is: instrument protocols, rig files, limits, frames and the open bench."""
