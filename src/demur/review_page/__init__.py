"""The local web page on which a person checks rows. It works against `jobs.review_desk.ReviewDesk`."""
