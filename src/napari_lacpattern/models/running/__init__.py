"""Running a network on the CPU or a GPU, whatever its kind."""
