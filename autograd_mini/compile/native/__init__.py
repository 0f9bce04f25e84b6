"""The native back end. It knows NumPy calls, and nothing of calculus.

A Program passes through the files in this order:

tasks                      the four kinds of work, on strided views of buffers
lower, builder, indexing   from NumPy calls to tasks
schedule, unroll           which tasks are fused into one loop, and which values need memory
loops, products            a kernel for each loop and matrix product, as LLVM text
ir, maths                  what those are written with: vectors, and functions such as exp
borrowed                   calls of NumPy's own C loops, for other functions and for LAPACK
launch                     a kernel's arguments, and its split into parts for threads
machine                    from LLVM text to machine code
run, driver, calls         running the kernels in turn, with NumPy calls between them
scan                       repeating them, for each step of a scan
threads                    the thread pool

"Words" are the 64-bit integers in the table that `driver` runs through: each kernel's address,
followed by its arguments. The "arena" is the one block of memory that holds all temporaries.
"""

from .run import NativeProgram, is_supported
from .scan import NativeScan

__all__ = ["NativeProgram", "NativeScan", "is_supported"]
