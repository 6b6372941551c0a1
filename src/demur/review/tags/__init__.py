"""Checks and reviews of several tags a row. They have the looks, samplers and weights of one label a row."""
