"""What a sample is made of: overall, in bins of a variable, and for several mixtures at once."""
