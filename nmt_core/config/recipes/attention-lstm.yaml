# One LSTM per side with additive attention (Bahdanau et al. 2015), on fully cleaned words.
recipe: stacked-lstm
min_count: 2
lowercase: true
strip_punctuation: true
printable_only: true
fold_accents: true
alphabetic_only: true
encoder_layers: 1
decoder_layers: 1
attention: additive
