"""Serve a model from `demur train` behind a small web function.

    python examples/serving.py model.demur

POST a record, or a list of them, as JSON to http://127.0.0.1:8000/predict. The answer is a list with each record's
prediction, whether the model abstained, and its probabilities or an SVM's score. There is no login, so the server
listens on this machine only.
"""

import sys

import waitress
from flask import Flask, request

import demur

MOST_BYTES = 10_000_000  # of one request


def make_app(model_file: str) -> Flask:
    model = demur.load(model_file)  # loaded once, and shared by the server's threads
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MOST_BYTES

    @app.post("/predict")
    def predict():
        try:
            return model.results(request.get_json()).to_dict("records")
        except demur.InputError as error:
            return {"error": str(error)}, 400

    return app


if __name__ == "__main__":
    waitress.serve(make_app(sys.argv[1]), host="127.0.0.1", port=8000)
