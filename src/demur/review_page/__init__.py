"""The local page on which a checker answers a review. It works on an audit folder through `desk`."""
