"""The two papers' support vector machines."""
