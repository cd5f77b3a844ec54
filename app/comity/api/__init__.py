"""`comity api`: real-time checks over HTTP, on the worker's tagger and policy."""
