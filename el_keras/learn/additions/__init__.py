"""What may be added to a Gaussian fit. Each is made anew in every fold, and must earn its weight."""
