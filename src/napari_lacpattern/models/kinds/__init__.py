"""The kinds of network. Each turns a block of pixels into votes."""
