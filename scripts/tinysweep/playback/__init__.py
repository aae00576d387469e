"""The thneed format, and its player. Nothing here needs tinygrad."""
