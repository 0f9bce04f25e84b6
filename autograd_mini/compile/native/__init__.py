"""The native back end. It knows NumPy calls, and nothing of calculus.

lower -> schedule -> (loops, products, nested, maths: LLVM text) -> machine -> run, on threads
"""

from .run import NativeProgram, is_supported

__all__ = ["NativeProgram", "is_supported"]
