"""Saved files: their archive, the form of each record, and the upgrades from earlier formats."""
