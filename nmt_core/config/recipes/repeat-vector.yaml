# The source is reversed, and the last encoder output is the decoder's only input at every step.
recipe: stacked-lstm
reverse_source: true
repeat_vector: true
bridge: false
encoder_layers: 1
hidden_size: 128
embedding_size: 128
batch_sentences: 1000
# Batches this large give few steps, and Muon converges in far fewer steps than Adam.
optimizer: muon
learning_rate: 0.02
warmup_steps: 10
dropout: 0
