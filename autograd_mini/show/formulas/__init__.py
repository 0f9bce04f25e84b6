"""A graph as formulas. Read the files in this order:

names, graph        the user's variable names, and the graph with its values
outline             which steps get a line of their own, and which fold into another's formula
algebra             expressions, and their simplification
rules, translate    each step and its rule run on tracers, and the traced calls become expressions
softmax             the one shortcut: the gradient of softmax followed by cross-entropy
printing, latex     expressions as text
worked, derivation  equations with their numbers, and `derive`
"""
