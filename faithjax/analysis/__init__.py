"""Text in, records out: batching around the pure core, and the totals of records."""
