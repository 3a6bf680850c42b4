"""One model behind a page and an HTTP API."""
