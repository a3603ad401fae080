"""What a user can do in the window. Each is a function of the `App`, and is run by `App.send`."""
