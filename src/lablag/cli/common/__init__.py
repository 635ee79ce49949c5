"""What the commands share: their parameters, how those are read, where they may write, and how they print."""
