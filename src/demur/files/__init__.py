"""Tables in; results and models in and out."""
