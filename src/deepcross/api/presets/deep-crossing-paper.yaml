# Shan et al. (2016): wide embeddings, five residual units, and counting features for the ids
# that do not fit among the 10,000 that keep a row.
features:
  "*": {max_values: 10000, bins: 0, words: false}
model:
  name: deep-crossing
  embedding_dim: 256
  hidden: [512, 512, 256, 128, 64]
  counting: true
  matches: []
training: {learning_rate: 0.0003}
