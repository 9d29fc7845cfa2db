"""Launches and ends EC2 instances for the nodes package."""
