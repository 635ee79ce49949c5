"""The SSCI-XGBoost paper, on learning from unlabelled windows."""
