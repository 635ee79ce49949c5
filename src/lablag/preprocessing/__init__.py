"""From readings to what models see: input validation, imputation, scaling, derived tags and leak screening."""
