"""What a fit has learned, as frozen values, and how they score items. Start at model.py."""
