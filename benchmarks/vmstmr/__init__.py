"""The VMSTMR paper, on robust mixtures for graded quality."""
