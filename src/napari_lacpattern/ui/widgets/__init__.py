"""The dock and its panels. Each shows some fields of the state, and sends commands."""
