"""What a draw of the shared sites says of each document: its likelihood, and replicates of it."""
