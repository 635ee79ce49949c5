"""How long lablag takes and how much memory it needs."""
