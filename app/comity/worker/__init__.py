"""The Faust worker. No other package imports Faust."""
