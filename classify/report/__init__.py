"""Pictures, pages and zones."""
