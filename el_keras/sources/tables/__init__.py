"""Related tables as a source: their keys and times, the paths between them, and the parts that these give."""
