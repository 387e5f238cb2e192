"""Solution concepts for any number of players and any payoffs, batched on the device."""
