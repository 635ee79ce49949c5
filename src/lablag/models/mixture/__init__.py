"""VMSTMR: a Student-t mixture with a regression in each component, by variational Bayes and Hamiltonian Monte Carlo."""
