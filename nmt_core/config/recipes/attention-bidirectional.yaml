# A bidirectional encoder.
recipe: attention-lstm
bidirectional: true
