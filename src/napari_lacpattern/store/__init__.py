"""What a workspace keeps: its database, with all SQL and the migrations, and its cache folder."""
