# Wang, Fu, Fu and Wang (2017), as set up for Criteo. Numbers go in as their logarithm alone.
features:
  "*": {bins: 0, by_value: false, words: false}
model:
  name: dcn
  embedding_dim: paper
  cross_layers: 6
  hidden: [1024, 1024]
  batch_norm: true
  dropout: 0
  counting: false
  matches: []
training: {batch_size: 512, learning_rate: 0.001, clip_norm: 100}
