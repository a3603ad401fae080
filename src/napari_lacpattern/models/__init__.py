"""A model: its card, its networks, and how one is opened.

torch is imported by `nets`, and by `running` when a network must be built or runs on a GPU. With
its ONNX export cached, a run on the CPU never pays for that import.
"""
