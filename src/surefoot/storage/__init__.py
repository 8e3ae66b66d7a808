"""What happens to a payload between a process and Temporal: encryption, and the payload store."""
