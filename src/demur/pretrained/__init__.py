"""Vectors of texts and pictures, by pretrained models. PyTorch is imported only when a vector is not in the cache."""
