"""The queue's consumer, and what it shares with encoders and senders."""
