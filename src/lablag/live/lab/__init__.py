"""The lab's side of the service: results, their revisions, operators' acts and each sensor's health."""
