"""What learners with a neural network share."""
