"""What a run does: schedules, their stages and episodes, and the checkpoints between them."""
