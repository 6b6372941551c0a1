"""Made-up support tickets, labelled by a keyword rule that a side remark can mislead."""

import re
from typing import Any

import numpy as np
import pandas as pd

from demur._core.errors import InputError
from demur._core.rows import as_seed
from demur._core.validation import check_count

_MOST_TICKETS = 1_000_000
_SHARES = {"account": 0.15, "billing": 0.3, "delivery": 0.45, "faulty": 0.1}
_REMARK_SHARE = 0.3  # of the tickets, which also mention another topic
_SLIP_SHARE = 0.05  # of the labels, which are then set to any topic

# The rule takes the first topic that has a keyword in the text, and otherwise the commonest.
_KEYWORDS = {
    "billing": r"invoice|charge|card|paid|payment|refund",
    "account": r"password|log in|sign in|profile|account",
    "faulty": r"broken|cracked|stopped|leak|damaged",
}
_OTHERWISE = "delivery"

_COMPLAINTS = {
    "account": (
        "I cannot log in since {day}",
        "the link to reset my password has expired",
        "someone changed the address in my profile on {day}",
        "please close my account and delete my data",
        "the code that I need to sign in never arrives",
        "I am locked out after three tries",
    ),
    "billing": (
        "I was charged twice for the {product}",
        "the invoice for the {product} shows the wrong tax",
        "my card was declined on {day} but the money is gone",
        "I am still waiting for the refund you promised on {day}",
        "the payment was higher than the price of the {product}",
        "my voucher was not taken off the total",
    ),
    "delivery": (
        "the {product} was due on {day} and has not come",
        "tracking has shown no movement since {day}",
        "the courier left my {product} at the wrong house",
        "can the {product} be brought on {day} instead",
        "only one of my two parcels arrived",
        "the driver says nobody was home, but I was",
    ),
    "faulty": (
        "the {product} stopped working on {day}",
        "the {product} is cracked along one side",
        "the switch on the {product} is broken",
        "the {product} gets very hot and smells of plastic",
        "a part of the {product} came off at first use",
        "the {product} makes a loud rattling noise",
    ),
}
_REMARKS = {
    "account": ("You can find my details in my profile.", "I have had an account with you for years."),
    "billing": ("I paid by card.", "The invoice is attached.", "I have already paid in full."),
    "delivery": ("The courier was friendly.", "The last parcel came on time."),
    "faulty": ("It replaces one that was broken.", "My old one was damaged in a move."),
}
_GREETINGS = ("Hello,", "Hi,", "Good morning,", "Dear team,", "Sorry to write again, but", "Quick question:")
_CLOSINGS = ("Please help.", "Thanks.", "What should I do?", "This is urgent.", "Please call me.", "Kind regards.", "")
_PRODUCTS = ("kettle", "lamp", "toaster", "printer", "blender", "heater", "radio", "fan", "drill", "speaker", "iron")
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
_CHANNELS = ("email", "chat", "form")
_FIRST_ID = 10_001
_FIRST_DAY = pd.Timestamp("2025-01-01")
_DAYS_IN_A_YEAR = 365
_TYPICAL_ORDER = 45.0
_SPREAD_OF_ORDERS = 0.7  # of the logarithm


def make_tickets(n_rows: int = 2_000, *, random_state: Any = None) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Simulate a shop's support tickets, whose labels are wrong in the way that real ones are.

    A keyword rule gives each ticket one of four topics. It is misled by side remarks, such as "I paid by card" in a
    ticket about a late parcel, and by complaints with no keyword. A few labels are also wrong at random. The texts come
    from templates, and a person can tell each one's true topic by reading it.

    Parameters
    ----------
    n_rows : int, default=2000
        The number of tickets, up to a million.
    random_state : int, Generator, RandomState or None, default=None
        The same seed gives the same tickets.

    Returns
    -------
    X : DataFrame of shape (n_rows, 5)
        The columns `ticket_id`, `opened`, `channel`, `order_value` and `text`.
    given : ndarray of shape (n_rows,)
        The rule's topic: "account", "billing", "delivery" or "faulty".
    true : ndarray of shape (n_rows,)
        The true topic.

    Examples
    --------
    >>> X, given, true = make_tickets(random_state=0)
    >>> X.shape, round(float(np.mean(given != true)), 1)
    ((2000, 5), 0.3)
    """
    if check_count("n_rows", n_rows) > _MOST_TICKETS:
        raise InputError(f"n_rows must be at most {_MOST_TICKETS:,}, not {n_rows:,}.")
    rng = np.random.default_rng(as_seed(random_state))
    topics = list(_SHARES)
    true = rng.choice(topics, n_rows, p=list(_SHARES.values()))
    texts = [_text(topic, rng) for topic in true]
    has_slipped = rng.random(n_rows) < _SLIP_SHARE
    given = np.where(has_slipped, rng.choice(topics, n_rows), [_by_rule(text) for text in texts])
    columns = {
        "ticket_id": [f"T{number}" for number in range(_FIRST_ID, _FIRST_ID + n_rows)],
        "opened": _FIRST_DAY + pd.to_timedelta(np.sort(rng.integers(_DAYS_IN_A_YEAR, size=n_rows)), "D"),
        "channel": rng.choice(_CHANNELS, n_rows),
        "order_value": rng.lognormal(np.log(_TYPICAL_ORDER), _SPREAD_OF_ORDERS, n_rows).round(2),
        "text": texts,
    }
    return pd.DataFrame(columns), given, true


def _text(topic: str, rng: np.random.Generator) -> str:
    def any_of(choices: tuple[str, ...]) -> str:
        return choices[rng.integers(len(choices))]

    complaint = any_of(_COMPLAINTS[topic]).format(product=any_of(_PRODUCTS), day=any_of(_DAYS))
    sentences = [f"{any_of(_GREETINGS)} {complaint}."]
    if rng.random() < _REMARK_SHARE:
        other_topic = any_of(tuple(other for other in _REMARKS if other != topic))
        sentences.append(any_of(_REMARKS[other_topic]))
    sentences.append(any_of(_CLOSINGS))
    return " ".join(sentences).strip()


def _by_rule(text: str) -> str:
    return next((topic for topic, keywords in _KEYWORDS.items() if re.search(keywords, text)), _OTHERWISE)
