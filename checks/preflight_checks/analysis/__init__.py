"""What the checks on arrays and headers share. No check lives here."""
