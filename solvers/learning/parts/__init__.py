"""What learners are composed of: parts that collect play, store it, fit networks and average."""
