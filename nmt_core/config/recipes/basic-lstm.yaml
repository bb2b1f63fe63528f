# An embedding and one LSTM, then one LSTM and a dense softmax, on lowercased, unpunctuated words.
recipe: stacked-lstm
lowercase: true
strip_punctuation: true
repeat_vector: true
bridge: false
encoder_layers: 1
decoder_layers: 1
