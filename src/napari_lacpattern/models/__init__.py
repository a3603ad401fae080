"""Model cards, loading, the kinds of network, and the devices that run them.

Only the modules in `nets` import torch, and only when a network must be built: with its ONNX
export cached, a run on the CPU never pays for that import.
"""
