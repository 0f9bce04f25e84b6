"""Reverse-mode autodiff in four files. Read them in this order:

graph.py      a Node remembers one step of a computation
op.py         an Op is a function together with its derivative
backprop.py   the walk from a result back to its inputs, by the chain rule
tensor.py     the Tensor, which records a Node for each Op that it meets
"""
