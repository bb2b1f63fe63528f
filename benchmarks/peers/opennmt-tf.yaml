# Training settings for opennmt_tf_model.py. The benchmark fills in the number of steps.
model_dir: opennmt-tf-run
data:
  train_features_file: train.source
  train_labels_file: train.target
  source_vocabulary: vocab.txt
  target_vocabulary: vocab.txt
params:
  optimizer: Adam
  learning_rate: 0.002
  label_smoothing: 0.1
train:
  max_step: $steps
  save_summary_steps: 20
  batch_type: tokens
  batch_size: 2048
  length_bucket_width: 1
  sample_buffer_size: 29000
