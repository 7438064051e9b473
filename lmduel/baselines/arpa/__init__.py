"""Back-off models from and for other toolkits."""
