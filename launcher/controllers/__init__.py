"""What the commands do with finite-state controllers: load, write out and value them."""
