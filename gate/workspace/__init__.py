"""Real files: finding them, watching them, and the one writer that replaces them."""
