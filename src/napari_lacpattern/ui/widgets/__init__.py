"""The dock and its panels. They show a `Session` and call its actions, and hold no state."""
