"""The `suffice` command: parses arguments and prints."""
