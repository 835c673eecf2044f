"""A regression harness for NVIDIA's Triton Inference Server. `__init__.pyi` lists the names that a case imports."""

import lazy_loader

# pytest imports this package at every start, in any project, so each name is loaded only when it is asked for.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
