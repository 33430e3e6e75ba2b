"""Script rigs: a lab's own two functions in place of a generator and an oscilloscope."""
