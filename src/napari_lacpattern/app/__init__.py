"""What a user can do, with no Qt: the window, the command line and Python all come through here."""
