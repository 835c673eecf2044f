"""The rules that tell whether an output is the same as its reference. `judges/outputs.py` applies them."""
