"""From text to scores. Importing this package loads nothing heavy."""
