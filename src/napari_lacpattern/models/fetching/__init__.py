"""Finding a model's files, downloading them, and converting them to ours."""
