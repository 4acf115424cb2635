"""How a bird's syllables sound over days, and what it learnt. docs/reference/report.md has the methods."""
