"""A cloud on one machine: the real Pulumi engine and Terraform providers, fake cloud APIs, and sshd hosts."""
