"""The world that wraps a PettingZoo environment."""
