# GRUs instead of LSTMs.
recipe: attention-lstm
cell: gru
