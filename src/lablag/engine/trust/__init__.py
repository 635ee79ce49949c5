"""How far an estimate may be trusted: the states that results have confirmed, and the reasons for doubt."""
