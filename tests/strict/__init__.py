"""A layer between Clarion and a real driver that refuses what a stricter device would."""
