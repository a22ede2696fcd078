"""The rules by which dense weights and embedding rows take a step."""
