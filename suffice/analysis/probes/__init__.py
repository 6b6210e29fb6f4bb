"""What can be read from a representation: heads on frozen features, and verdicts on their scores."""
