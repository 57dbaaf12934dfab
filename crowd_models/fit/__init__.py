"""What a fit holds: its record, its layout, and its file."""
