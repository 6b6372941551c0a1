"""What the browser is told. Every text of the user's passes through `visible`, and the page sets it as text."""

from typing import Any

from demur._core.pictures import UnusablePictureError, thumbnail
from demur._core.text import name_of, percent, visible
from demur.jobs.review_desk import Progress, RowCard, Share
from demur.review_page.open_tabs import Given

Content = dict[str, Any]

_PICTURE_SIDE = 1_024  # pixels; enough to fill the page


def row_content(card: RowCard) -> Content:
    content: Content = {
        "position": card.position,
        "name": visible(card.name),
        "cells": [[name_of(column), visible(text)] for column, text in card.cells],
        "pictures": [_picture_content(column, path) for column, path in card.pictures],
        "measures": card.measures,
        "note": visible(card.note),
    }
    if not card.measures:
        content["given"] = None if card.given_label is None else name_of(card.given_label)
        content["guess"] = None if card.guess is None else name_of(card.guess)
    return content


def _picture_content(column: str, path: str) -> Content:
    try:
        return {"column": name_of(column), "source": thumbnail(path, side=_PICTURE_SIDE)}
    except UnusablePictureError as fault:
        return {"column": name_of(column), "fault": f"The picture {fault}."}


def last_content(given: Given | None, texts: dict[str, str]) -> Content | None:
    """`texts` has the wording of each answer."""
    if given is None:
        return None
    return {
        "position": given.position,
        "name": visible(given.row_name),
        "answer": texts[given.answer],
        "note": given.note,
    }


def progress_content(progress: Progress) -> Content:
    return {
        "answered": int(progress.answered),
        "budget": int(progress.budget),
        "corrected": int(progress.corrected),
        "relabelled": int(progress.relabelled),
        "givenWrong": _share_content(progress.given_wrong),
        "stillWrong": _share_content(progress.still_wrong),
        "worthContinuing": bool(progress.worth_continuing),
        "advice": visible(progress.advice),
    }


def _share_content(share: Share | None) -> Content | None:
    if share is None:
        return None
    return {
        "value": float(share.value),
        "low": float(share.low),
        "high": float(share.high),
        "text": percent(share.value),
        "range": f"{percent(share.low)} to {percent(share.high)}",
    }
