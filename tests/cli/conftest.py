import pytest

_PAGES = (
    "demur.report.pages.audit.folder_page",
    "demur.report.pages.evaluation.evaluation_file_page",
    "demur.report.pages.evaluation.training_file_page",
)


@pytest.fixture(autouse=True, scope="module")
def _no_pages():
    """Drawing a page takes most of a small command's time. tests/report/test_commands.py has the real ones."""
    with pytest.MonkeyPatch.context() as patch:
        for page in _PAGES:
            patch.setattr(page, lambda *_, **__: "<p>A page.</p>")
        yield
