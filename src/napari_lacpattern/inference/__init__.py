"""From a model to a map: blocks, their cache, and the queue that decides which come first."""
