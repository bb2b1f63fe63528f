# The reference shape in Eole. The benchmark fills in the precision and the number of steps.
data:
  corpus: {path_src: train.source, path_tgt: train.target}
src_vocab: vocab.tsv
share_vocab: true
report_every: 20
model:
  architecture: rnn
  hidden_size: 256
  layers: 2
  share_embeddings: true
  share_decoder_embeddings: true
  embeddings: {word_vec_size: 256}
  encoder: {encoder_type: brnn}
training:
  model_path: eole-run
  compute_dtype: $precision
  train_steps: $steps
  optim: adam
  learning_rate: 0.002
  label_smoothing: 0.1
  dropout: [0.3]
  normalization: tokens
  batch_type: tokens
  batch_size: 2048
  bucket_size: 29000
  num_workers: 0
