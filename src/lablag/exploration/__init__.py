"""Looking at data before a fit: trends, results, what the options leave out, and how a tag relates to a target."""
