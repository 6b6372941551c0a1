"""From a labelled table to an estimate of its noise."""
