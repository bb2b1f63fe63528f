# The reference shape in OpenNMT-py. The benchmark fills in the number of steps.
data:
  corpus: {path_src: train.source, path_tgt: train.target}
src_vocab: vocab.tsv
share_vocab: true
save_model: opennmt-py-run/model
train_steps: $steps
save_checkpoint_steps: 200
report_every: 20
seed: 1

encoder_type: brnn
decoder_type: rnn
rnn_type: LSTM
layers: 2
hidden_size: 256
word_vec_size: 256
share_embeddings: true
share_decoder_embeddings: true
global_attention: general

optim: adam
adam_beta2: 0.98
learning_rate: 0.002
start_decay_steps: 2000
decay_steps: 500
learning_rate_decay: 0.5
label_smoothing: 0.1
dropout: [0.3]
normalization: tokens
batch_type: tokens
batch_size: 2048
bucket_size: 29000
num_workers: 0
