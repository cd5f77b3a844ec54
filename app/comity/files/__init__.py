"""Rows from a user's file: JSON, CSV or plain lines, gzipped or not."""

from comity.files.reader import read_rows
from comity.files.row import Row

__all__ = ["Row", "read_rows"]
