"""The torch definitions. Each takes uint8 pixels of shape (batch, height, width, RGB)."""
