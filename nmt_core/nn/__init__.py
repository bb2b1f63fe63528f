"""Neural network layers on plain TensorFlow variables, and the backends that execute them.

Shapes use B for the batch size, N for rows, S and T for the source and target length, E and H
for the embedding and hidden size, and V for the vocabulary size. Sequences are time-major.
"""
