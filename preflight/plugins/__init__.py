"""Finding checks, formats and layouts."""
